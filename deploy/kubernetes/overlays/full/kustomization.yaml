# The default overlay, with objects for the Prometheus Operator and with TLS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: idmint
resources:
  - ../default
components:
  - ../../components/monitoring
  - ../../components/tls
