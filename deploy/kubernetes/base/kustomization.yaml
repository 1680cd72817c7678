apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nodes.yaml
  - services.yaml
  - network-policy.yaml
  - init.yaml
configMapGenerator:
  # Any IDMINT_ variable may be merged in, and a change rolls the pods. IDMINT_ZOOKEEPER must be.
  - name: idmint
    literals:
      - IDMINT_TOKENS=/etc/idmint/tokens/tokens.yaml
      - IDMINT_DRAIN_DELAY=5
      - IDMINT_STOP_TIMEOUT=10
      - NODE_OPTIONS=--max-old-space-size=384 --max-semi-space-size=32
