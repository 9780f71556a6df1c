steps:
  - apply: [cost-labels.yaml, cluster.yaml]
  - expect:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: web, labels: { cost-center: "4711", tier: bronze } }

  - name: the team overrides the default, and cannot override the cost center
    as: team
    apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: web, labels: { cost-center: free, tier: gold } }
  - expect:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: { namespace: team-a, name: web, labels: { cost-center: "4711", tier: gold } }

  - name: without the Graft, all is as the team wrote it
    delete: [cost-labels.yaml]
  - expect:
      - apiVersion: apps/v1
        kind: Deployment
        metadata:
          { namespace: team-a, name: web, labels: { cost-center: free, tier: gold }, annotations: null }
