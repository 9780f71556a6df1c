apiVersion: v2
name: kubegraft
description: Keeps chosen fields of Kubernetes objects right, and touches nothing else
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhook's match condition needs it. The oldest that is tested is 1.29.
kubeVersion: ">=1.28.0-0"
