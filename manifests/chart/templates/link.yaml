{{- /* The way from agents to the controller, and the rights that the controller needs for it. */}}
{{- if include "lastcall.hasLink" . }}
apiVersion: v1
kind: Service
metadata:
  name: lastcall-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lastcall.labels" (list . "controller") | nindent 4 }}
spec:
  selector:
    {{- include "lastcall.selectorLabels" "controller" | nindent 4 }}
  ports:
    # A mesh must not take this for HTTP.
    - {name: tls-link, port: 9443, targetPort: link, appProtocol: tls}
    {{- if include "lastcall.hasGate" . }}
    - {name: https-gate, port: 443, targetPort: gate}
    {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-link
  labels:
    {{- include "lastcall.labels" (list . "controller") | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # Its caBundle is what agents are told to trust.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [lastcall]
    verbs: [get, list, watch]
  {{- if contains "\"event\":" (toJson (.Values.evictions).vanishing) }}
  # For the Events that announce a node's end.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-link
  labels:
    {{- include "lastcall.labels" (list . "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-link}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: {{ .Release.Namespace | quote }}}
---
# The controller fills it, and the webhook mounts it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lastcall-link
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lastcall.labels" (list . "controller") | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lastcall-link
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lastcall.labels" (list . "controller") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [lastcall-link]
    verbs: [list, watch, patch]
  {{- if not .Values.webhook.tls.existingSecret }}
  # To sign its own certificate. Only the webhook changes the CA.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [lastcall-webhook-ca]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lastcall-link
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lastcall.labels" (list . "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lastcall-link}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
