# Generated from the chart by manifests/render; do not edit.
# No Lastcall image is published: push your own, and put your registry in place of registry.example.
apiVersion: v1
kind: Namespace
metadata:
  name: lastcall-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Source: lastcall/crds/managedterminals.yaml
# Generated from crates/api/src/terminal.rs by: UPDATE_CRD=1 cargo test -p lastcall-controller --test crd
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managedterminals.lastcall.dev
spec:
  group: lastcall.dev
  names:
    kind: ManagedTerminal
    plural: managedterminals
    shortNames:
    - mterm
    singular: managedterminal
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="lastcall.dev/Serving")].reason
      name: Serving
      type: string
    - jsonPath: .status.conditions[?(@.type=="lastcall.dev/Busy")].status
      name: Busy
      type: string
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .status.lastExit.reason
      name: Last Exit
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A terminal that Lastcall keeps alive. The right to create one is the right to
          create a pod.
        properties:
          spec:
            description: What the terminal should be. Only `template` is required.
            properties:
              apiKey:
                description: Adds a Secret with a random key, which every pod of this terminal gets.
                nullable: true
                properties:
                  env:
                    description: The environment variable, which refers to the Secret.
                    maxLength: 253
                    pattern: ^[A-Za-z_][-._A-Za-z0-9]*$
                    type: string
                required:
                - env
                type: object
              approvedBy:
                description: Who has approved the terminal. Each approver adds their own user name.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
              idleTimeout:
                description: How long the terminal may be unused before it turns `Idle`. No limit by default.
                maxLength: 24
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a positive duration in hours, minutes and seconds, such as 90s, 30m or
                    1h30m
                  rule: >-
                    self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') &&
                    self.matches('[1-9]')
              maxLifetime:
                description: |-
                  How long after its first start the terminal turns `Expired`, busy or not. No limit by
                  default; 8h where approval is needed.
                maxLength: 24
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a positive duration in hours, minutes and seconds, such as 90s, 30m or
                    1h30m
                  rule: >-
                    self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') &&
                    self.matches('[1-9]')
              port:
                description: The port that the terminal serves on. Adds a Service with the terminal's name.
                format: uint16
                maximum: 65535.0
                minimum: 1.0
                nullable: true
                type: integer
              readyTimeout:
                description: How long a started pod may be unready before it is replaced. 120s by default.
                maxLength: 24
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a positive duration in hours, minutes and seconds, such as 90s, 30m or
                    1h30m
                  rule: >-
                    self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?$') &&
                    self.matches('[1-9]')
              requester:
                description: "Where approval is needed: the user name of whoever creates the terminal."
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
              stopped:
                description: Removes the pod, and keeps the key and the volume.
                type: boolean
              storage:
                description: Adds a volume claim, which every pod of this terminal mounts.
                nullable: true
                properties:
                  deleteWithTerminal:
                    description: >-
                      Deletes the claim, and the user's files, with the terminal. By default the
                      claim is kept.
                    type: boolean
                  mountPath:
                    description: Where the user's container mounts it.
                    maxLength: 4096
                    pattern: ^/
                    type: string
                  size:
                    description: The size of the claim when it is made, such as `1Gi`.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size such as 1Gi
                      rule: isQuantity(self) && quantity(self).isGreaterThan(quantity('0'))
                    - message: cannot be changed here; resize the volume claim itself
                      rule: self == oldSelf
                  storageClassName:
                    description: The class of the claim when it is made. The cluster's default if absent.
                    nullable: true
                    type: string
                required:
                - mountPath
                - size
                type: object
              template:
                description: >-
                  The pod, as in a Deployment. A change applies to the next pod, and restarts
                  nothing.
                properties:
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  spec:
                    properties:
                      containers:
                        items:
                          properties:
                            image:
                              minLength: 1
                              type: string
                            name:
                              minLength: 1
                              type: string
                          required:
                          - image
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        minItems: 1
                        type: array
                    required:
                    - containers
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                type: object
            required:
            - template
            type: object
          status:
            description: The state of the terminal. Nothing here grants an approval.
            nullable: true
            properties:
              apiKeySecret:
                description: The Secret that holds the API key, under `api-key`.
                nullable: true
                type: string
              approvalsNeeded:
                description: How many approvals the namespace asks for.
                format: uint16
                maximum: 65535.0
                minimum: 0.0
                nullable: true
                type: integer
              conditions:
                description: "`Ready`, `lastcall.dev/Serving` and `lastcall.dev/Busy`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              containerRestarts:
                default: 0
                description: How many of those were restarts of the container in the present pod.
                format: uint16
                maximum: 65535.0
                minimum: 0.0
                type: integer
              expiresAt:
                description: When the request for approval, or else the terminal's lifetime, ends.
                format: date-time
                nullable: true
                type: string
              failures:
                default: 0
                description: How many pods in a row failed by themselves, with no healthy spell between them.
                format: uint8
                maximum: 255.0
                minimum: 0.0
                type: integer
              handling:
                description: The step that the controller has in hand, or took last.
                nullable: true
                properties:
                  message:
                    description: Why it failed.
                    nullable: true
                    type: string
                  state:
                    description: How far it got.
                    enum:
                    - InProgress
                    - Done
                    - Failed
                    type: string
                  step:
                    description: The step, such as `CreatePod`.
                    type: string
                  tries:
                    description: >-
                      How often it was begun. A try that the API server refused or did not answer is
                      not counted.
                    format: uint8
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                required:
                - state
                - step
                - tries
                type: object
              lastActivityAt:
                description: >-
                  While `Idle`, the last activity. A later time in `lastcall.dev/activity` wakes
                  the terminal.
                format: date-time
                nullable: true
                type: string
              lastExit:
                description: How the last pod, or the user's container in the present one, ended.
                nullable: true
                properties:
                  message:
                    description: The same for people.
                    type: string
                  podUID:
                    description: The pod that ended. Absent if only its container was restarted.
                    nullable: true
                    type: string
                  reason:
                    description: >-
                      One word, such as `OOMKilled`, `Evicted`, `NodeLost`, `Deleted`, `NotReady` or
                      `Exit:1`.
                    type: string
                  time:
                    description: When the controller saw it.
                    format: date-time
                    type: string
                required:
                - message
                - reason
                - time
                type: object
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
              observedRetry:
                description: The value of the annotation `lastcall.dev/retry` that was last acted on.
                nullable: true
                type: string
              phase:
                description: Where a terminal is in its life.
                enum:
                - AwaitingApproval
                - Provisioning
                - Running
                - Stopping
                - Stopped
                - Idle
                - Expired
                - Error
                nullable: true
                type: string
              placeholderUntil:
                description: When the placeholder that holds capacity during approval ends.
                format: date-time
                nullable: true
                type: string
              podName:
                description: The terminal's pod, while it has one.
                nullable: true
                type: string
              podUID:
                description: That pod's UID. Each replacement has the same name and another UID.
                nullable: true
                type: string
              restarts:
                default: 0
                description: >-
                  How often a pod, or the user's container in it, ended while the terminal was
                  meant to run.
                format: uint16
                maximum: 65535.0
                minimum: 0.0
                type: integer
              serviceUrl:
                description: Where the terminal is reached from inside the cluster.
                nullable: true
                type: string
              startedAt:
                description: When the terminal was first allowed a pod. `maxLifetime` counts from here.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ManagedTerminal
        type: object
        x-kubernetes-validations:
        - message: "the name is also a Service's and part of a Job's: use at most 50 lower-case letters, digits and '-', starting with a letter"
          rule: >-
            self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') &&
            size(self.metadata.name) <= 50
    selectableFields:
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: lastcall/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastcall-controller
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: lastcall
      app.kubernetes.io/component: controller

---
# Source: lastcall/templates/webhook.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastcall-webhook
  namespace: lastcall-system
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  # Not minAvailable, which with one replica would block every drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: lastcall
      app.kubernetes.io/component: webhook

---
# Source: lastcall/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lastcall-controller
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
---
# Source: lastcall/templates/webhook-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lastcall-webhook
  namespace: lastcall-system
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
---
# Source: lastcall/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: lastcall-config
  namespace: lastcall-system
  labels:
    app.kubernetes.io/component: config
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
data:
  revision: "2a5c96cf92b23d905b9d350b0952832ce55a67321d88fd5baf22207b6ebb1024"
  config.yaml: |
    agent:
      image: registry.example/lastcall-agent:0.1.0
      imagePullPolicy: IfNotPresent
    owners: []
    platforms: []
    profiles:
      default: {}

---
# Source: lastcall/templates/link.yaml
# The controller fills it, and the webhook mounts it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lastcall-link
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
---
# Source: lastcall/templates/approval-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-requester
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  # As with a Deployment, this is the right to create a pod.
  - apiGroups: [lastcall.dev]
    resources: [managedterminals]
    verbs: [get, list, watch, create, update, patch, delete]
---
# Source: lastcall/templates/approval-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-approver
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [lastcall.dev]
    resources: [managedterminals]
    verbs: [get, list, watch, patch, approve]

---
# Source: lastcall/templates/backstop-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-backstop
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  # patch: the autoscalers' annotations.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  # Our condition, where no resource can keep it.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [lastcall.dev]
    resources: [managedterminals]
    verbs: [list, watch]
---
# Source: lastcall/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  # It cannot change a spec, and so cannot approve one.
  - apiGroups: [lastcall.dev]
    resources: [managedterminals]
    verbs: [get, list, watch]
  - apiGroups: [lastcall.dev]
    resources: [managedterminals/status]
    verbs: [get, patch]
  # OpenShift asks this of whoever sets blockOwnerDeletion.
  - apiGroups: [lastcall.dev]
    resources: [managedterminals/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [get, list, watch, create, patch, delete]
  # Never deleted by us: they go with their owner, or stay.
  - apiGroups: [""]
    resources: [serviceaccounts, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch]
  # get: to see whose Secret has the name. No list or watch.
  # patch: to adopt a restored one; secret-policy.yaml allows nothing else.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch]
  # With neither `escalate` nor `bind`, it can give an agent only rights that it has itself.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Also with pendingCapacity off, to clear away the placeholders from when it was on.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
---
# Source: lastcall/templates/link.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-link
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # Its caBundle is what agents are told to trust.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [lastcall]
    verbs: [get, list, watch]
  # For the Events that announce a node's end.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
# Source: lastcall/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-webhook
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [lastcall]
    verbs: [get, list, watch, patch]
---
# Source: lastcall/templates/backstop-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-backstop
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-backstop}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: "lastcall-system"}

---
# Source: lastcall/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-controller}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: "lastcall-system"}
---
# Source: lastcall/templates/link.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-link
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-link}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: "lastcall-system"}
---
# Source: lastcall/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-webhook
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-webhook}
subjects:
  - {kind: ServiceAccount, name: lastcall-webhook, namespace: lastcall-system}

---
# Source: lastcall/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lastcall-controller
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  # A create cannot be limited by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lastcall-controller]
    verbs: [get, patch]
---
# Source: lastcall/templates/link.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lastcall-link
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [lastcall-link]
    verbs: [list, watch, patch]
  # To sign its own certificate. Only the webhook changes the CA.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [lastcall-webhook-ca]
    verbs: [get, list, watch]
---
# Source: lastcall/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lastcall-webhook
  namespace: lastcall-system
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [lastcall-webhook-ca]
    verbs: [get, list, watch, update]
  # RBAC cannot limit a create by name; the policy lastcall-webhook does.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
# Source: lastcall/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lastcall-controller
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lastcall-controller}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: "lastcall-system"}

---
# Source: lastcall/templates/link.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lastcall-link
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lastcall-link}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: "lastcall-system"}

---
# Source: lastcall/templates/webhook-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lastcall-webhook
  namespace: lastcall-system
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lastcall-webhook}
subjects:
  - {kind: ServiceAccount, name: lastcall-webhook, namespace: lastcall-system}
---
# Source: lastcall/templates/link.yaml
apiVersion: v1
kind: Service
metadata:
  name: lastcall-controller
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/component: controller
  ports:
    # A mesh must not take this for HTTP.
    - {name: tls-link, port: 9443, targetPort: link, appProtocol: tls}
---
# Source: lastcall/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: lastcall-webhook
  namespace: lastcall-system
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: lastcall/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastcall-controller
  namespace: "lastcall-system"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: lastcall
      app.kubernetes.io/component: controller
  # A replica with a bad configuration never turns ready, and so never displaces a good one.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: lastcall
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/config: 2a5c96cf92b23d905b9d350b0952832ce55a67321d88fd5baf22207b6ebb1024
        lastcall.dev/config-snapshot: |-
          agent:
            image: registry.example/lastcall-agent:0.1.0
            imagePullPolicy: IfNotPresent
          owners: []
          platforms: []
          profiles:
            default: {}
    spec:
      serviceAccountName: lastcall-controller
      enableServiceLinks: false
      # No runAsUser: the image names one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: controller
              app.kubernetes.io/name: lastcall
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
      tolerations:
        # By default a pod stays on a lost node for 300 s, which is just when terminals need these.
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      containers:
        - name: controller
          image: registry.example/lastcall-controller:0.1.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          args:
            - --config=/etc/lastcall/config.yaml
            - --config-snapshot=/etc/lastcall-snapshot
            - --excluded-namespaces=kube-system,lastcall-system
            - --approval-request-ttl=1h
            - --link-listen=[::]:9443
            - "--drain-taint=karpenter.sh/disrupted"
            - "--drain-taint=karpenter.sh/disruption"
            - "--drain-taint=ToBeDeletedByClusterAutoscaler"
            - "--vanishing={\"notice\":\"2m\",\"taint\":\"aws-node-termination-handler/spot-itn\"}"
            - "--vanishing={\"event\":\"SpotInterrupted\",\"notice\":\"2m\"}"
            - "--vanishing={\"event\":\"SpotInterruption\",\"notice\":\"2m\"}"
            - "--vanishing={\"condition\":\"VMEventScheduled\",\"message\":\"Preempt\",\"notice\":\"30s\"}"
            - "--vanishing={\"condition\":\"VMEventScheduled\",\"message\":\"Terminate\",\"notice\":\"5m\"}"
            - "--vanishing={\"condition\":\"VMEventScheduled\",\"message\":\"Redeploy\",\"notice\":\"10m\"}"
            - "--vanishing={\"condition\":\"VMEventScheduled\",\"message\":\"Reboot\",\"notice\":\"15m\"}"
            - "--vanishing={\"notice\":\"15s\",\"taint\":\"cloud.google.com/impending-node-termination\"}"
            - "--vanishing={\"condition\":\"Ready\",\"message\":\"node is shutting down\",\"notice\":\"15s\",\"status\":\"False\"}"
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: link, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            # Agents that pick a frozen replica wait for it, so it must soon leave the Service.
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/lastcall, readOnly: true}
            - {name: config-snapshot, mountPath: /etc/lastcall-snapshot, readOnly: true}
            - {name: link-token, mountPath: /var/run/secrets/lastcall, readOnly: true}
      volumes:
        - name: config
          configMap: {name: lastcall-config}
        - name: config-snapshot
          downwardAPI:
            items:
              - {path: revision, fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['checksum/config']"}}
              - {path: config.yaml, fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['lastcall.dev/config-snapshot']"}}
        - name: link-token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: lastcall.dev, expirationSeconds: 86400}
---
# Source: lastcall/templates/webhook.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastcall-webhook
  namespace: lastcall-system
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: lastcall
      app.kubernetes.io/component: webhook
  strategy:
    # A replica with a bad configuration never turns ready, so none of the old ones goes.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: lastcall
        app.kubernetes.io/version: 0.1.0
      annotations:
        checksum/config: 2a5c96cf92b23d905b9d350b0952832ce55a67321d88fd5baf22207b6ebb1024
        lastcall.dev/config-snapshot: |-
          agent:
            image: registry.example/lastcall-agent:0.1.0
            imagePullPolicy: IfNotPresent
          owners: []
          platforms: []
          profiles:
            default: {}
    spec:
      serviceAccountName: lastcall-webhook
      enableServiceLinks: false
      # No runAsUser: the image names one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: webhook
              app.kubernetes.io/name: lastcall
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
      tolerations:
        # By default a pod stays on a lost node for 300 s, which is just when terminals need these.
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      # With mounted certificates it never calls the API server.
      automountServiceAccountToken: true
      containers:
        - name: webhook
          image: registry.example/lastcall-webhook:0.1.0
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            limits:
              memory: 192Mi
            requests:
              cpu: 10m
              memory: 32Mi
          args:
            - --config=/etc/lastcall/config/config.yaml
            - --config-snapshot=/etc/lastcall-snapshot
            - --link-address=/etc/lastcall/link/address
            - --listen=[::]:10250
            - --monitor-listen=[::]:8080
            - --ca-lifetime=8760h
            - --leaf-lifetime=24h
          ports:
            - {name: https, containerPort: 10250}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/lastcall/config, readOnly: true}
            - {name: config-snapshot, mountPath: /etc/lastcall-snapshot, readOnly: true}
            - {name: link, mountPath: /etc/lastcall/link, readOnly: true}
      volumes:
        - name: config
          configMap: {name: lastcall-config}
        - name: config-snapshot
          downwardAPI:
            items:
              - {path: revision, fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['checksum/config']"}}
              - {path: config.yaml, fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['lastcall.dev/config-snapshot']"}}
        - name: link
          configMap: {name: lastcall-link, optional: true}
---
# Source: lastcall/templates/webhook-configuration.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: lastcall
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.lastcall.dev
    failurePolicy: Ignore
    # Another webhook may change the pod after us. A second pass adds only what is missing.
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: lastcall-webhook, namespace: lastcall-system, path: /mutate, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","lastcall-system"]
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    objectSelector:
      matchExpressions:
      - key: lastcall.dev/inject
        operator: Exists
      - key: lastcall.dev/inject
        operator: NotIn
        values:
        - "false"
  # A restored object names an owner whose UID is gone, and the garbage collector would delete it.
  - name: restores.lastcall.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service: {name: lastcall-webhook, namespace: lastcall-system, path: /restore, port: 443}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","lastcall-system"]
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets, persistentvolumeclaims], scope: Namespaced}
    objectSelector:
      matchLabels: {app.kubernetes.io/managed-by: lastcall}
      matchExpressions:
        - {key: lastcall.dev/terminal, operator: Exists}
    # With these, no Secret is sent in normal running.
    matchConditions:
      - name: not-the-controller
        expression: request.userInfo.username != 'system:serviceaccount:lastcall-system:lastcall-controller'
      - name: owned-by-a-managed-terminal
        expression: >-
          has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner,
          owner.kind == 'ManagedTerminal' && owner.apiVersion.startsWith('lastcall.dev/'))

---
# Source: lastcall/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall-agent.managedterminals.lastcall.dev
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["lastcall.dev"]
        apiVersions: ["*"]
        resources: ["managedterminals/status"]
        operations: [UPDATE]
  matchConditions:
    - name: is-an-agent
      expression: "request.userInfo.username.matches('^system:serviceaccount:[^:]+:lastcall-agent-') || request.userInfo.username in []"
  variables:
    - name: pod
      expression: "request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'][?0].orValue('')"
    - name: ours
      expression: "['lastcall.dev/Serving', 'lastcall.dev/Busy']"
    - name: before
      expression: "has(oldObject.status) ? dyn(oldObject.status) : dyn({})"
    - name: after
      expression: "has(object.status) ? dyn(object.status) : dyn({})"
  validations:
    - expression: "variables.pod != '' && variables.pod == (oldObject.metadata.name)"
      message: A Lastcall agent may write only to the resource of its own pod.
      reason: Forbidden
    - expression: >-
        variables.before.all(field, field == 'conditions' || field in variables.after) &&
        variables.after.all(field, field == 'conditions' ||
          field in variables.before && variables.before[field] == variables.after[field])
      message: A Lastcall agent may change nothing in a status but its conditions.
      reason: Forbidden
    - expression: >-
        variables.before.?conditions.orValue([]).filter(c, !(c.type in variables.ours)) ==
        variables.after.?conditions.orValue([]).filter(c, !(c.type in variables.ours))
      message: A Lastcall agent may change no condition but lastcall.dev/Serving and lastcall.dev/Busy.
      reason: Forbidden
---
# Source: lastcall/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall-agent.events
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE]
  matchConditions:
    - name: is-an-agent
      expression: "request.userInfo.username.matches('^system:serviceaccount:[^:]+:lastcall-agent-') || request.userInfo.username in []"
  variables:
    - name: pod
      expression: "request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'][?0].orValue('')"
  validations:
    - expression: >-
        variables.pod != '' &&
        dyn(object).?source.?component.orValue('') == 'lastcall-agent' &&
        dyn(object).?reportingComponent.orValue('') == 'lastcall-agent' &&
        dyn(object).?reportingInstance.orValue('') == variables.pod
      message: A Lastcall agent may write Events only in its own pod's name.
      reason: Forbidden
---
# Source: lastcall/templates/approval-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall-approval
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [lastcall.dev]
        apiVersions: ["*"]
        resources: [managedterminals]
        operations: [CREATE, UPDATE]
  variables:
    - name: user
      expression: request.userInfo.username
    - name: creating
      expression: request.operation == 'CREATE'
    - name: gated
      expression: namespaceObject.?metadata.?labels[?'lastcall.dev/approvals'].orValue('0') != '0'
    - name: spec
      expression: dyn(object.spec)
    - name: old
      expression: "variables.creating ? dyn({}) : dyn(oldObject.spec)"
    - name: requester
      expression: variables.spec.?requester.orValue('')
    - name: approvers
      expression: variables.spec.?approvedBy.orValue([])
    - name: before
      expression: variables.old.?approvedBy.orValue([])
    - name: approving
      expression: "!variables.creating && variables.approvers != variables.before"
    - name: free
      expression: "['stopped', 'approvedBy']"
  validations:
    - expression: >-
        !variables.creating || variables.requester == variables.user ||
        variables.requester == '' && !variables.gated
      messageExpression: >-
        'spec.requester must be the name of whoever creates the terminal: ' + variables.user
      reason: Forbidden
    - expression: "!variables.creating || size(variables.approvers) == 0"
      message: A terminal cannot be created with approvals in spec.approvedBy.
      reason: Forbidden
    - expression: variables.creating || variables.requester == variables.old.?requester.orValue('')
      message: spec.requester cannot be added, changed or removed.
      reason: Forbidden
    # From the start, not from the first approval: else an approver could approve one thing and
    # get another, or write the very thing that they approve.
    - expression: >-
        variables.creating || variables.requester == '' ||
        variables.old.all(field, field in variables.free || field in variables.spec) &&
        variables.spec.all(field, field in variables.free ||
          field in variables.old && variables.old[field] == variables.spec[field])
      message: A request cannot be changed, but for spec.stopped. Delete it and create another.
      reason: Forbidden
    - expression: "!variables.approving || variables.requester != ''"
      message: A terminal with no spec.requester cannot be approved. It must be created again.
      reason: Forbidden
    - expression: >-
        !variables.approving || !(variables.user in variables.before) &&
        size(variables.approvers) == size(variables.before) + 1 &&
        variables.user in variables.approvers &&
        variables.before.all(name, name in variables.approvers)
      messageExpression: >-
        'The only change allowed to spec.approvedBy is to add your own name, once: ' + variables.user
      reason: Forbidden
    - expression: "!variables.approving || variables.user != variables.requester"
      message: A requester cannot approve their own terminal.
      reason: Forbidden
    - expression: >-
        !variables.approving ||
        authorizer.group('lastcall.dev').resource('managedterminals')
          .namespace(request.namespace).name(request.name).check('approve').allowed()
      message: Approving takes the verb "approve" on managedterminals, as in the ClusterRole lastcall-approver.
      reason: Forbidden
    - expression: "!variables.approving || oldObject.?status.?phase.orValue('') != 'Expired'"
      message: The request has expired. It must be created again.
      reason: Forbidden
---
# Source: lastcall/templates/secret-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall-controller-secrets
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}
  matchConditions:
    - name: the-controller
      expression: request.userInfo.username == 'system:serviceaccount:lastcall-system:lastcall-controller'
  validations:
    - expression: >-
        oldObject.metadata.?labels[?'lastcall.dev/terminal'].hasValue() &&
        object.metadata.name == oldObject.metadata.labels['lastcall.dev/terminal'] + '-apikey' &&
        object.?data == oldObject.?data
      message: the controller may change only the metadata of a terminal's own Secret
      reason: Forbidden
---
# Source: lastcall/templates/size-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall-terminal-size
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  # The controller does not depend on it.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [lastcall.dev]
        apiVersions: ["*"]
        resources: [managedterminals]
        operations: [CREATE, UPDATE]
  validations:
    # A larger one that is stored already can still be stopped and deleted.
    - expression: >-
        request.operation == 'UPDATE' && object.spec.template == oldObject.spec.template ||
        size(bytes('%s'.format([dyn(object.spec)]))) <= 256 * 1024
      message: The spec is over 256 KiB. Move what is large from spec.template to a ConfigMap.
      reason: RequestEntityTooLarge
---
# Source: lastcall/templates/webhook-policy.yaml
# A token Secret, which the webhook's Role alone would let it create and read, is another
# account's rights.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall-webhook
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: lastcall-system}
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}
  matchConditions:
    - name: the-webhook
      expression: request.userInfo.username == 'system:serviceaccount:lastcall-system:lastcall-webhook'
  validations:
    - expression: object.metadata.name == 'lastcall-webhook-ca' && object.type == 'kubernetes.io/tls'
      message: the webhook may create only the TLS Secret lastcall-webhook-ca
      reason: Forbidden
---
# Source: lastcall/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall-agent.managedterminals.lastcall.dev
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: lastcall-agent.managedterminals.lastcall.dev
  validationActions: [Deny]
---
# Source: lastcall/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall-agent.events
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: lastcall-agent.events
  validationActions: [Deny]

---
# Source: lastcall/templates/approval-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall-approval
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: lastcall-approval
  validationActions: [Deny]

---
# Source: lastcall/templates/secret-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall-controller-secrets
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: lastcall-controller-secrets
  validationActions: [Deny]

---
# Source: lastcall/templates/size-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall-terminal-size
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: lastcall-terminal-size
  validationActions: [Deny]

---
# Source: lastcall/templates/webhook-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall-webhook
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/name: lastcall
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: lastcall-webhook
  validationActions: [Deny]
