#!/bin/sh
# Wraps deploy/prometheus/rules.yaml in a PrometheusRule, which kustomize cannot do.
set -eu
cd "$(dirname "$0")/../deploy"

{
  cat <<'HEAD'
# Made from deploy/prometheus/rules.yaml by scripts/copy-alert-rules.sh. Edit that file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: idmint
spec:
HEAD
  sed 's/^./  &/' prometheus/rules.yaml
} >kubernetes/components/monitoring/rules.yaml
