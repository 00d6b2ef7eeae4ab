apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: threadwire
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: threadwire }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
  behavior:
    # Each pod that goes makes its clients reconnect.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - { type: Pods, value: 1, periodSeconds: 120 }
