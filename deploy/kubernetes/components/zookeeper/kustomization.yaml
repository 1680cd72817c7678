apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - servers.yaml
  - network.yaml
configMapGenerator:
  - name: idmint-zookeeper
    files: [zoo.cfg]
  - name: idmint
    behavior: merge
    literals:
      - IDMINT_ZOOKEEPER=idmint-zookeeper-0.idmint-zookeeper:2181,idmint-zookeeper-1.idmint-zookeeper:2181,idmint-zookeeper-2.idmint-zookeeper:2181/idmint
