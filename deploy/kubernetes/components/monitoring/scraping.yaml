apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: idmint
spec:
  # The rules and the dashboard look for job="idmint".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: idmint
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
      # A token with the right monitor. Without it, a cluster with a scrambled keyspace withholds figures.
      authorization:
        credentials:
          name: idmint
          key: monitor-token
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: idmint-scraping
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: idmint
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: http
