apiVersion: apps/v1
kind: Deployment
metadata:
  name: threadwire
spec:
  template:
    spec:
      containers:
        - name: threadwire
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: threadwire, key: POSTGRES_PASSWORD }
            - name: THREADWIRE_POSTGRES
              value: postgres://threadwire:$(POSTGRES_PASSWORD)@threadwire-postgres:5432/threadwire
