# Needs the Secret idmint-tls, with tls.crt, tls.key and ca.crt, for the DNS name "idmint".
# List it after the monitoring component, which it patches.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: idmint
    behavior: merge
    literals:
      - IDMINT_TLS_CERT=/etc/idmint/tls/tls.crt
      - IDMINT_TLS_KEY=/etc/idmint/tls/tls.key
      - IDMINT_TLS_CA=/etc/idmint/tls/ca.crt
      - IDMINT_TLS_SERVER_NAME=idmint
      # For the command line, under kubectl exec.
      - IDMINT_CA=/etc/idmint/tls/ca.crt
      - IDMINT_SERVER_NAME=idmint
patches:
  - path: nodes.yaml
  - target:
      kind: PodMonitor
      name: idmint
    patch: |-
      - op: add
        path: /spec/podMetricsEndpoints/0/scheme
        value: https
      - op: add
        path: /spec/podMetricsEndpoints/0/tlsConfig
        value:
          serverName: idmint
          ca:
            secret:
              name: idmint-tls
              key: ca.crt
