# Any pod serves any thread, so there is no session affinity.
apiVersion: v1
kind: Service
metadata:
  name: threadwire
spec:
  selector: { app.kubernetes.io/name: threadwire, app.kubernetes.io/component: gateway }
  ports:
    - { name: http, port: 80, targetPort: http, appProtocol: kubernetes.io/ws }
