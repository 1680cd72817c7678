apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: idmint
spec:
  template:
    spec:
      containers:
        - name: idmint
          startupProbe:
            httpGet:
              scheme: HTTPS
          readinessProbe:
            httpGet:
              scheme: HTTPS
          livenessProbe:
            httpGet:
              scheme: HTTPS
          volumeMounts:
            - name: tls
              mountPath: /etc/idmint/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: idmint-tls
