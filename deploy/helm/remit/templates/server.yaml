{{- $secret := required "secret must name the Secret with the database's URL, the sealing key and the tokens" .Values.secret }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  remit.toml: {{ include "remit.toml" . | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- include "remit.labels" . | nindent 4 }}
  ports:
    - { name: http, port: 7878, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "remit.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "remit.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "remit.toml" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # A Service named remit would otherwise set variables that start with REMIT_.
      enableServiceLinks: false
      # The pause container then reaps what a killed pilot leaves.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 15 }}
      imagePullSecrets:
        {{- range .Values.imagePullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65530
        runAsGroup: 65530
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: remit
          image: {{ required "image must name an image built from deploy/Dockerfile" .Values.image | quote }}
          command: [remit, serve, --listen, "0.0.0.0:7878"]
          env:
            - { name: HOME, value: /var/lib/remit }
            - { name: REMIT_DATA, value: /var/lib/remit/data }
            - { name: REMIT_CONFIG, value: /etc/remit/remit.toml }
            {{- range $name, $key := dict "REMIT_DATABASE" "database" "REMIT_SEALING_KEY" "sealing-key" "REMIT_OWNER_TOKEN" "owner-token" "REMIT_ADMIN_TOKEN" "admin-token" "AWS_ACCESS_KEY_ID" "s3-access-key-id" "AWS_SECRET_ACCESS_KEY" "s3-secret-access-key" }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: {{ $key }}, optional: {{ hasPrefix "AWS_" $name }} }
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 7878 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/remit, readOnly: true }
            - { name: authority, mountPath: /etc/remit-secret, readOnly: true }
            - { name: data, mountPath: /var/lib/remit }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: {{ .Release.Name }} } }
        - name: authority
          secret:
            secretName: {{ quote $secret }}
            optional: true
            items: [{ key: database-ca.pem, path: database-ca.pem }]
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
