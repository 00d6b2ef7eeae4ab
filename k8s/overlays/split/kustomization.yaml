# The base's pods only hold connections, and a second set only runs graphs. Each has its own autoscaler.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, worker]
patches:
  - target: { kind: Deployment, name: threadwire, labelSelector: app.kubernetes.io/component!=worker }
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: threadwire }
      spec:
        template:
          spec:
            containers:
              - name: threadwire
                env:
                  - { name: THREADWIRE_ROLE, value: gateway }
                  # A gateway's engine only checks input and reads state.
                  - { name: THREADWIRE_ENGINES, value: "1" }
                  - { name: NODE_OPTIONS, value: --max-old-space-size=600 }
                resources:
                  requests: { cpu: "1", memory: 1536Mi }
                  limits: { memory: 1536Mi }
