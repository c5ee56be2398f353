# For a parent chart. With false, this chart renders nothing.
enabled: true

# standalone: one Deployment. knative: a Service for each function, a Broker and the bridge.
# bridge: the CRDs, the rights of functions that run outside the cluster, and the bridge that feeds them.
mode: standalone

# No image is published. Build infra/Dockerfile, push it, and name it here.
image:
  repository: reroll
  tag: "" # The chart's appVersion, unless set.
  digest: "" # Such as sha256:…
  pullPolicy: IfNotPresent
imagePullSecrets: []
global:
  # Takes the place of the registry in image.repository.
  imageRegistry: ""

# Goes into every event, notification and decision.
clusterName: ""
# The cluster in which each change has to pass first.
afterCluster: ""
fleet:
  # A Secret whose entry "key" is the same in all clusters, so that they can compare their values.
  keySecret: ""
  # A Secret whose entry "config" is a kubeconfig, with a context for each earlier cluster.
  kubeconfigSecret: ""
  # Serve these contexts of that kubeconfig, in place of the cluster that reroll runs in.
  contexts: []
  # Make the ServiceAccount RELEASE-fleet-reader, with which later clusters read this one's SourceRecords.
  reader: false

# Act only in these namespaces, with a Role in each. Empty is the whole cluster, with ClusterRoles.
namespaces: []
# Opt in every workload that does not opt out.
all: false
settle: 1s
# How long new pods must stay up for a roll to succeed.
soak: 30s
# How many consumers have a change after each wave. "100%" is all at once.
waves: 1,25%,100%
# For the workloads that do not say, and whose namespace does not. Each is written like the annotation of that name.
approval: ""
window: ""
cooldown: ""
deadline: ""
progressDeadline: ""
onFailure: ""
strategy: ""
# An alert that starts firing for a roll's new pods fails it.
prometheus:
  # Such as http://prometheus-operated.monitoring:9090. One with a login is kept in a Secret.
  url: ""
  # A Secret with a bearer token in the key `token`, or a file that has one.
  tokenSecret: ""
  tokenFile: ""
  # A private authority, as PEM or as a file.
  ca: ""
  # For X-Scope-OrgID.
  tenant: ""
# By name, PromQL with $namespace, $workload and $pods. A result fails the roll.
checks: {}
# Log what would be done. No permission to write is granted.
dryRun: false
logLevel: info
# The most requests to the API server in a second, for each process. 0 is no limit.
qps: 0
# Write each decision to standard output, for `kubectl logs | reroll replay -`.
journal: false
# Leave out the decisions that change nothing.
journalChangesOnly: false
# Post each decision to this URL, which the chart keeps in a Secret. Let it through in networkPolicy.egress.
decisionSink: ""

# Whose annotations to read beside reroll's own.
compat: [reloader, wave]
# Reloader's annotations under other names, such as { autoAnnotation: example.com/auto }.
renamedAnnotations: {}
# Follow a source in another namespace, if it allows that.
crossNamespace: false
namespaceSelector: ""
namespacesToIgnore: []
resourceLabelSelector: ""
# No permission is granted for what these two name, such as [secrets] and [cronjobs, rollouts].
resourcesToIgnore: []
ignoredWorkloadTypes: []
# Further workload kinds, such as { group: example.com, version: v1, kind: Worker, templatePath: spec.template }.
# Add `plural` if it is irregular.
kinds: []
runJob:
  # Grant the permissions to start Jobs and note them on their CronJob, which reroll.dev/strategy: run-job needs.
  enabled: false

# How many rolls may be in flight at once, in all and in each namespace. 0 is no cap.
maxInFlight: 0
maxInFlightPerNamespace: 0
# Sources whose copies in all namespaces share one cap and one halt, such as [configmap/ca-bundle=2].
sharedSources: []
# Slow down a workload that has rolled 5 times in 10 minutes.
circuitBreaker: true
evict:
  # Grant the permission to evict pods, which reroll.dev/strategy: evict needs, and to watch those that operators make.
  enabled: false
  # The owners of such pods whose annotations reroll may read, such as { group: core.strimzi.io, plural: strimzipodsets }.
  podOwners: []
reload:
  # Grant `patch` on pods and their proxy, which reroll.dev/reload needs.
  enabled: false
  # Also grant `exec`, for signals and to check that files have arrived. It allows any command in any pod that reroll can see.
  signals: false
  # Also grant port forwarding, for reroll.dev/reload-login. It reaches any port of any pod, also on its loopback.
  logins: false
# The longest that a kubelet takes to refresh a mounted file. Without `exec`, a reload is repeated after this time.
kubeletDelay: 2m
notify:
  # A Secret whose entry "url" is the target's. A port other than 443 must be let through in networkPolicy.egress.
  secret: ""
  format: "" # slack, teams, google-chat or webhook. By the URL's host, unless set.
  events: [] # Of rolled, held, failed, halted, reverted, awaiting-approval and completed. Empty is all.

pin:
  # Run the pin function as a webhook, under an identity of its own that may create ConfigMaps and Secrets.
  enabled: false
  # Pin only in these namespaces, with a Role in each. Empty is wherever reroll acts.
  namespaces: []
  # Let pins copy every Secret that does not refuse. Otherwise a Secret needs reroll.dev/pin: "true".
  # A pod names the copy, so an admission policy that guards a Secret by its name does not see it.
  secrets: false
  # configmaps or all pins the workloads that do not say, and whose namespace does not. It leaves kube-system out.
  default: ""
  # The pods' port. EKS and private GKE let the API server reach this one.
  port: 10250
  # A pod whose own template asks for pins is refused if it cannot have them. With Fail, so is any other. With Ignore, it starts on the live sources.
  failurePolicy: Ignore
  replicas: 2
  certManager:
    # Have cert-manager issue the webhook's certificate. Otherwise the function keeps its own.
    enabled: false

records:
  # Install the CRDs of the records, unless the cluster has them from elsewhere. That needs cluster rights, also with `namespaces`.
  installCRD: true

bundles:
  # Install the Bundle CRD, and a Deployment with an identity of its own that applies them.
  enabled: false
  # Where Bundles are applied. That identity may impersonate the ServiceAccounts of these namespaces, and no others.
  namespaces: []

nameOverride: ""
fullnameOverride: ""
# For every object, and for the pods.
commonLabels: {}
serviceAccount:
  create: true
  # Each further part, such as pin, has an account named NAME-PART.
  name: ""
  annotations: {}
rbac:
  # With false, you grant the permissions yourself.
  create: true

# For every pod.
podLabels: {}
podAnnotations: {}
resources:
  requests: { cpu: 50m, memory: 160Mi }
  limits: { memory: 384Mi }
# The container's. It is laid over settings that meet the restricted pod security standard.
securityContext: {}
# Any flag can be set here for all parts, as REROLL_<FLAG>. The chart moves tokens, passwords and URLs that hold them into a Secret.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# For the Deployment that watches the cluster. Two replicas are safe, and need no leader.
replicas: 1
extraArgs: []

# For every Deployment. Knative's functions do not get these.
podSecurityContext: {}
nodeSelector: {}
tolerations: []
affinity: {}
# One with no labelSelector gets that of each Deployment.
topologySpreadConstraints: []
priorityClassName: ""
podDisruptionBudget:
  # With maxUnavailable: 1, unless you set that or minAvailable.
  enabled: false

metrics:
  # /metrics needs no token. With false, it names no workload and no namespace.
  names: true
  # The NetworkPolicy peers that a monitor lets in. Empty is any namespace's pods whose
  # app.kubernetes.io/name is prometheus, prometheus-agent, vmagent or alloy.
  from: []
# Enable one of these two. On Knative, only podMonitor reaches the functions.
serviceMonitor:
  enabled: false
  namespace: "" # The release's, unless set.
  labels: {}
  interval: ""
  scrapeTimeout: ""
  relabelings: []
  metricRelabelings: []
podMonitor:
  # It takes the same further values as serviceMonitor.
  enabled: false
prometheusRule:
  # The alerts in files/alerts.yaml.
  enabled: false
  namespace: ""
  labels: {}
  # Names of alerts to leave out, and rules to add.
  disabled: []
  extraRules: []
dashboard:
  # A ConfigMap with files/dashboard.json, for Grafana's sidecar.
  enabled: false
  namespace: ""
  labels: {} # grafana_dashboard: "1", unless set.

standalone:
  # A Secret whose entry "token" guards the event routes. Unless one is named, reroll makes RELEASE-auth.
  authSecret: ""

knative:
  brokerClass: "" # The cluster's default, unless set.
  brokerConfig: {} # The Broker's spec.config.
  maxScale: 10
  # How often the bridge asks for a full sweep, in cron's notation.
  sweepSchedule: "*/15 * * * *"
  # Refuse any event that is not signed with the token. With false, any pod can post events.
  auth: true
  # A Secret whose entry "token" is that token. Unless one is named, the bridge makes RELEASE-auth.
  authSecret: ""
  delivery: { retry: 8, backoffPolicy: exponential, backoffDelay: PT0.5S }
  # Also run the audit function, which forwards to the Broker.
  audit: false
  # Where Knative and its gateway run. Only these may reach the functions.
  systemNamespaces: [knative-serving, knative-eventing, kourier-system, istio-system]

# For mode: bridge.
bridge:
  # With false, there is no pod at all, and an audit log feeds the functions.
  enabled: true
  # The functions' URL.
  sink: ""
  # aws or google, if that cloud's IAM guards the URL. The pod's identity comes from serviceAccount.
  auth: ""
  # A Secret whose entry "token" is the functions' REROLL_AUTH_TOKEN.
  authSecret: ""
functions:
  # Who the functions are to the cluster, such as { kind: Group, name: reroll }. Empty makes the ServiceAccount RELEASE-functions.
  subjects: []

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may also connect, such as the sender of an audit feed.
  from: []
  # The API server's ports. Beside them, only DNS, Knative and the ports of the URLs in these values can be reached.
  apiServerPorts: [443, 6443, 8443]
  # Further egress rules.
  egress: []
