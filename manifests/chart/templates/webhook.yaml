{{- $webhook := .Values.webhook }}
{{- $tls := $webhook.tls }}
{{- $link := include "lastcall.hasLink" . }}
{{- if and $webhook.hostNetwork (eq (int $webhook.port) 10250) }}
{{- fail "webhook.hostNetwork needs another webhook.port: on a node, 10250 is the kubelet's" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastcall-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "lastcall.labels" (list . "webhook") | nindent 4 }}
spec:
  replicas: {{ $webhook.replicas }}
  selector:
    matchLabels:
      {{- include "lastcall.selectorLabels" "webhook" | nindent 6 }}
  strategy:
    {{- if $webhook.hostNetwork }}
    # There may be no node with the ports free for one more replica.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    # A replica with a bad configuration never turns ready, so none of the old ones goes.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  template:
    metadata:
      {{- include "lastcall.podMetadata" (list . "webhook") | nindent 6 }}
    spec:
      {{- include "lastcall.podSpec" (list . "webhook") | nindent 6 }}
      {{- if $webhook.hostNetwork }}
      hostNetwork: true
      {{- end }}
      # With mounted certificates it never calls the API server.
      automountServiceAccountToken: {{ not $tls.existingSecret }}
      containers:
        - {{ include "lastcall.container" (list . "webhook") | indent 10 | trim }}
          args:
            - --config=/etc/lastcall/config/{{ include "lastcall.configKey" . }}
            - --config-snapshot=/etc/lastcall-snapshot
            {{- if $link }}
            - --link-address=/etc/lastcall/link/address
            {{- end }}
            - --listen=[::]:{{ $webhook.port }}
            - --monitor-listen=[::]:{{ $webhook.monitorPort }}
            {{- if $tls.existingSecret }}
            - --tls-cert=/etc/lastcall/tls/tls.crt
            - --tls-key=/etc/lastcall/tls/tls.key
            {{- end }}
            {{- /* Helm prints a large plain number as 3.1536e+07; JSON does not. */}}
            {{- with $tls.caLifetime }}
            - --ca-lifetime={{ toJson . | trimAll "\"" }}
            {{- end }}
            {{- with $tls.leafLifetime }}
            - --leaf-lifetime={{ toJson . | trimAll "\"" }}
            {{- end }}
          {{- with $webhook.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $webhook.port }}}
            - {name: metrics, containerPort: {{ $webhook.monitorPort }}}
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
            {{- if $link }}
            - {name: link, mountPath: /etc/lastcall/link, readOnly: true}
            {{- end }}
            {{- if $tls.existingSecret }}
            - {name: tls, mountPath: /etc/lastcall/tls, readOnly: true}
            {{- end }}
      volumes:
        {{- include "lastcall.configVolumes" . | nindent 8 }}
        {{- if $link }}
        - name: link
          configMap: {name: lastcall-link, optional: true}
        {{- end }}
        {{- with $tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: lastcall-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "lastcall.labels" (list . "webhook") | nindent 4 }}
spec:
  ipFamilyPolicy: PreferDualStack
  selector:
    {{- include "lastcall.selectorLabels" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastcall-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "lastcall.labels" (list . "webhook") | nindent 4 }}
spec:
  # Not minAvailable, which with one replica would block every drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "lastcall.selectorLabels" "webhook" | nindent 6 }}
