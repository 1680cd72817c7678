#!/bin/sh
# form-zookeeper.sh [KUBECTL_FLAGS]
# Lets the empty servers of components/zookeeper elect their first leader. Run it once, after the first apply.
set -eu

pods="idmint-zookeeper-0 idmint-zookeeper-1 idmint-zookeeper-2"
set -- kubectl --namespace idmint "$@"

# An empty server that votes beside one with data can elect a leader that lacks confirmed writes.
# So every server must answer, and be empty, before anything is changed.
for pod in $pods; do
  "$@" wait "pod/$pod" --for='jsonpath={.status.phase}=Running' --timeout=10m
  # snapshot.0 is the empty database.
  data=$("$@" exec "$pod" -- find /data/snapshots /data/log -name 'log.*' -o -name 'snapshot.*' ! -name snapshot.0)
  if [ -n "$data" ]; then
    echo "$pod has data, so the ensemble is formed already. Nothing was changed." >&2
    echo "After the loss of a disk, follow \"Replacing a ZooKeeper disk\" in docs/deploying.md." >&2
    exit 1
  fi
done

# A server looks for this file in its dataLogDir when it starts, and deletes it.
for pod in $pods; do
  "$@" exec "$pod" -- touch /data/log/initialize
done
"$@" delete pod $pods
