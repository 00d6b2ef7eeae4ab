# One set of pods. It is apart from the rest of the base so that an overlay can have a second.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, autoscaler.yaml, disruption-budget.yaml]
