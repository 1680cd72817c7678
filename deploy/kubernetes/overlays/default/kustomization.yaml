# Three nodes and their own ZooKeeper. docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: idmint
resources:
  - namespace.yaml
  - ../../base
components:
  - ../../components/zookeeper
images:
  # Where you pushed the image that deploy/Dockerfile builds.
  - name: idmint
    newName: registry.example.com/idmint
    newTag: 0.2.0
