# The trial with a Postgres of its own, which keeps every thread: persistent, but with no replica and no backup.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../trial, postgres.yaml]
patches:
  - path: pods.yaml
