apiVersion: v1
kind: Service
metadata:
  name: idmint
spec:
  selector:
    app.kubernetes.io/name: idmint
  ports:
    - name: grpc
      port: 7070
      targetPort: grpc
    - name: http
      port: 7071
      targetPort: http
---
# Resolves to every ready node, for gRPC clients that balance by themselves.
apiVersion: v1
kind: Service
metadata:
  name: idmint-nodes
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: idmint
  ports:
    - name: grpc
      port: 7070
      targetPort: grpc
