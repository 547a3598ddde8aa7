# Required. An image built from deploy/Dockerfile.
image: ""
# Sandbox pods need Secrets of the same names in their own namespace.
imagePullSecrets: []
replicas: 2
# Required. A Secret with the keys database, sealing-key, owner-token and admin-token. It may also have
# s3-access-key-id, s3-secret-access-key and database-ca.pem, which appears in /etc/remit-secret.
secret: ""
blobs:
  # Required. s3://BUCKET/PREFIX
  url: ""
  endpoint: ""
  region: ""
publicUrl: ""
# How long a replica that is told to stop waits for calls in flight.
drainSeconds: 25
# More of remit.toml, as text, such as providers and models.
config: ""
# More variables, such as a vendor's key, in the form that a container takes.
env: []
serviceAccountAnnotations: {}
resources:
  requests: { cpu: 100m, memory: 256Mi }
sandbox:
  # The chart makes this namespace. Default: RELEASE-sandboxes.
  namespace: ""
  image: docker.io/library/debian:stable-slim
  runtimeClass: ""
  # As [sandbox.limits] in remit.toml.
  limits: {}
  nodeSelector: {}
  tolerations: []
