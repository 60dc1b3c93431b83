# The image that you built from deploy/Dockerfile.
image: ""

# The text of louver.yaml, as with --set-file policy=louver.yaml. Or name a ConfigMap that holds louver.yaml
# and the files that it includes. Gateways take up a change without a restart.
policy: ""
policyConfigMap: ""

# A Secret whose keys become variables: LOUVER_STATE (a postgresql:// URL), LOUVER_MASTER_KEY, and all
# that the policy reads with env:.
secret: ""

# Set this for the first install only. State is never made by itself, as that would reset every budget.
createState: false

# A kubernetes.io/tls Secret. Or set tlsInFront, if a mesh or a proxy ends TLS for both ports.
tlsSecret: ""
tlsInFront: false

replicas: 2
workers: 1

# Each gateway's audit files, and its copy of the model that finds names.
storage:
  size: 20Gi
  className: ""

service:
  type: ClusterIP

resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 4Gi}

podAnnotations: {}
