apiVersion: v1
kind: Service
metadata:
  name: idmint-zookeeper
spec:
  clusterIP: None
  # The servers must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: idmint-zookeeper
  ports:
    - name: client
      port: 2181
      targetPort: client
    - name: quorum
      port: 2888
      targetPort: quorum
    - name: election
      port: 3888
      targetPort: election
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: idmint-zookeeper
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: idmint-zookeeper
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: idmint
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: idmint-init
      ports:
        - port: client
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: idmint-zookeeper
      ports:
        - port: quorum
        - port: election
