apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: threadwire
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: threadwire, app.kubernetes.io/component: gateway }
