# ebpH on every node. docs/containers.md says how to bring the image there, and what was tested.
apiVersion: v1
kind: Namespace
metadata:
  name: ebph
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ebph
  namespace: ebph
data:
  ebph.toml: |
    # See docs/settings.md. After a change: kubectl -n ebph rollout restart daemonset ebphd
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ebphd
  namespace: ebph
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ebphd
  updateStrategy:
    rollingUpdate:
      maxSurge: 0 # two daemons cannot share a node's profiles
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ebphd
    spec:
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64 # that of the machine which built the image: amd64 or arm64
      tolerations:
        - operator: Exists
      containers:
        - name: ebphd
          image: localhost/ebph:0.1.0
          imagePullPolicy: IfNotPresent
          securityContext:
            privileged: true # which also gives it the host's cgroup namespace
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
          # The first start on a kernel compiles, which takes long on a slow or busy node.
          startupProbe:
            exec:
              command: [ebph-admin, status]
            periodSeconds: 10
            timeoutSeconds: 30
            failureThreshold: 30
          readinessProbe:
            exec:
              command: [ebph-admin, status]
            periodSeconds: 60
            timeoutSeconds: 30
          livenessProbe:
            exec:
              command: [ebph-admin, status]
            periodSeconds: 60
            timeoutSeconds: 30
            failureThreshold: 3
          volumeMounts:
            - name: host
              mountPath: /host
              readOnly: true
              mountPropagation: HostToContainer
            - name: state
              mountPath: /var/lib/ebpH
            - name: logs
              mountPath: /var/log/ebpH
            - name: cache
              mountPath: /var/cache/ebpH
            - name: settings
              mountPath: /etc/ebpH
              readOnly: true
            - name: run
              mountPath: /run
        # For notifications, uncomment this and the volume `notify`, after:
        #   kubectl -n ebph create secret generic ebph-notify --from-file=notify.toml
        # - name: ebph-notify
        #   image: localhost/ebph:0.1.0
        #   command: [ebph-notify, run]
        #   env: [{name: EBPH_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        #   securityContext: {capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}
        #   volumeMounts: [{name: run, mountPath: /run}, {name: notify, mountPath: /etc/ebpH}]
      volumes:
        # - name: notify
        #   secret: {secretName: ebph-notify, defaultMode: 0600}
        - name: run
          emptyDir:
            medium: Memory
        - name: host
          hostPath:
            path: /
        - name: state
          hostPath:
            path: /var/lib/ebpH
            type: DirectoryOrCreate
        - name: logs
          hostPath:
            path: /var/log/ebpH
            type: DirectoryOrCreate
        - name: cache
          hostPath:
            path: /var/cache/ebpH
            type: DirectoryOrCreate
        - name: settings
          configMap:
            name: ebph
