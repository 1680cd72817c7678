# Never runs by itself: a ZooKeeper that has lost its data must not become a new cluster, which would
# issue the old IDs again. It is a template with the nodes' image and settings, to be used once:
#   kubectl -n idmint create job idmint-init --from=cronjob/idmint-init
apiVersion: batch/v1
kind: CronJob
metadata:
  name: idmint-init
spec:
  suspend: true
  # The 31st of February, in case somebody resumes it.
  schedule: 0 0 31 2 *
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 600
      ttlSecondsAfterFinished: 3600
      template:
        metadata:
          labels:
            app.kubernetes.io/name: idmint-init
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: init
              image: idmint
              args: [init]
              envFrom:
                - configMapRef:
                    name: idmint
              env:
                - name: IDMINT_ZOOKEEPER_AUTH
                  valueFrom:
                    secretKeyRef:
                      name: idmint
                      key: zookeeper-auth
              resources:
                requests:
                  cpu: 100m
                  memory: 128Mi
                limits:
                  memory: 256Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
