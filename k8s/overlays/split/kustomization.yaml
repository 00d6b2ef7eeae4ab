# The base's pods only hold connections, and a second set only runs graphs. Each has its own autoscaler.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, worker]
patches:
  - target: { kind: Deployment, name: threadwire, labelSelector: app.kubernetes.io/component!=worker }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: THREADWIRE_ROLE, value: gateway }
      # A gateway's engine only checks input and reads state, so one is enough, and the pod needs one core.
      - { op: test, path: /spec/template/spec/containers/0/env/4/name, value: THREADWIRE_ENGINES }
      - { op: replace, path: /spec/template/spec/containers/0/env/4/value, value: "1" }
      - { op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: "1" }
