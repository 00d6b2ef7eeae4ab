apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../base/pods]
nameSuffix: -worker
labels:
  - pairs: { app.kubernetes.io/component: worker }
    includeSelectors: true
patches:
  - target: { kind: Deployment }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: THREADWIRE_ROLE, value: worker }
      # No proxy sends a worker anything, so it can start to drain at once.
      - op: remove
        path: /spec/template/spec/containers/0/lifecycle
