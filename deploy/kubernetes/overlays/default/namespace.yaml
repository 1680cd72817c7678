apiVersion: v1
kind: Namespace
metadata:
  name: idmint
  labels:
    pod-security.kubernetes.io/enforce: restricted
