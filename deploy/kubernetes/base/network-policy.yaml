# Admits the nodes themselves, and every pod of a namespace with the label idmint-client=true.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: idmint
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: idmint
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: idmint
        - namespaceSelector:
            matchLabels:
              idmint-client: "true"
      ports:
        - port: grpc
        - port: http
