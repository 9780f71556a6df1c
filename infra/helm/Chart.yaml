apiVersion: v2
name: kubegraft
description: Keeps chosen fields of Kubernetes objects right, and touches nothing else
type: application
# `npm run types` copies these two from package.json.
version: 0.2.0
appVersion: 0.2.0
# The webhook's match condition needs it. The oldest that is tested is 1.29.
kubeVersion: ">=1.29.0-0"
