# The base with a Redis of its own: persistent, but with no replica.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, redis.yaml]
patches:
  - path: pods.yaml
