apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: threadwire
spec:
  # Patch these two with your Gateway and your host name.
  parentRefs:
    - { name: gateway, namespace: gateway }
  hostnames: [threadwire.example.com]
  rules:
    # Only what clients use. /metrics and the probes stay inside the cluster.
    - matches:
        - path: { type: PathPrefix, value: /v1 }
        - path: { type: PathPrefix, value: /langgraph }
        - path: { type: PathPrefix, value: /ai-sdk }
        - path: { type: PathPrefix, value: /ag-ui }
      # An event stream is one long response.
      timeouts: { request: 0s }
      backendRefs:
        - { name: threadwire, port: 80 }
