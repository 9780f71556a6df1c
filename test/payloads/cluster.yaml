# A cluster for the sample payloads beside this file: kubegraft invoke FUNCTION PAYLOAD --sandbox test/payloads/cluster.yaml
apiVersion: v1
kind: ConfigMap
metadata: { namespace: kubegraft-system, name: kubegraft }
data:
  config.yaml: |
    namespaceMetadata:
      rules: [{ name: ml, labels: { cost-center: "4711" } }]
    graft: {}
    reload: {}
    reflect: { from: { names: [ml] } }
---
apiVersion: v1
kind: Namespace
metadata: { name: ml, labels: { team: ml } }
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: ml
  name: prices
  annotations:
    reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
    reflector.v1.k8s.emberstack.com/reflection-auto-enabled: "true"
    reflector.v1.k8s.emberstack.com/reflection-auto-namespaces: default
data: { gpu: "3" }
---
apiVersion: apps/v1
kind: Deployment
metadata: { namespace: ml, name: web, annotations: { reloader.stakater.com/auto: "true" } }
spec:
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers: [{ name: web, image: "web:1", envFrom: [{ configMapRef: { name: prices } }] }]
---
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { namespace: ml, name: team }
spec:
  match: { workloads: all }
  set: { metadata: { labels: { team: ml } } }
