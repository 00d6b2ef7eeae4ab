# Pods never call each other. Egress is left open, because graphs call models and tools.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: threadwire
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: threadwire }
  policyTypes: [Ingress]
  ingress:
    - from:
        # Patch this with the namespaces of your Gateway's proxies and of Prometheus.
        - namespaceSelector:
            matchExpressions:
              - { key: kubernetes.io/metadata.name, operator: In, values: [gateway, monitoring] }
      ports:
        - { port: http }
