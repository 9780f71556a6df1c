# A small cluster for the recipes' tests and for --sandbox.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels: { tenant: "true", cost-center: "4711" }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: team-a }
spec:
  replicas: 3
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - name: web
          image: example.com/web
          envFrom: [{ configMapRef: { name: web } }]
        - name: logs
          image: example.com/logs
          env: [{ name: NO_PROXY, value: "*" }]
      volumes: [{ name: key, secret: { secretName: web } }]
