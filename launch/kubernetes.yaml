# One training run on two pods. Set the image, the claim, the GPUs and the arguments, then:
#   kubectl apply -f launch/kubernetes.yaml
# For more pods, raise completions, parallelism and JCXR_PROCESSES together.
apiVersion: v1
kind: Service
metadata:
  name: jcxr
spec:
  clusterIP: None # It only gives the pods their names.
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: jcxr
---
# JAX's coordinator has no authentication, so only the job's own pods may reach each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jcxr
spec:
  podSelector:
    matchLabels:
      batch.kubernetes.io/job-name: jcxr
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              batch.kubernetes.io/job-name: jcxr
---
apiVersion: batch/v1
kind: Job
metadata:
  name: jcxr
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 12 # One lost pod ends all of them, and each counts.
  podFailurePolicy:
    rules:
      - action: Ignore # Evicted or preempted.
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: Ignore # Saved and stopped on SIGTERM.
        onExitCodes: { containerName: jcxr, operator: In, values: [143] }
      - action: FailJob # A wrong call stays wrong.
        onExitCodes: { containerName: jcxr, operator: In, values: [2] }
  template:
    spec:
      subdomain: jcxr
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
      containers:
        - name: jcxr
          image: jcxr:cuda
          args:
            - train
            - --config=xraynet
            - --config.train.batch_size=32
            - --data=/volume/films
            - --workdir=/volume/runs/first
          env:
            - name: JCXR_COORDINATOR
              value: jcxr-0.jcxr:8476
            - name: JCXR_PROCESSES
              value: "2"
            - name: JCXR_JOIN_SECONDS # A pod may first wait for a node, a driver and the image.
              value: "3600"
            - name: JCXR_PROCESS
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - { name: volume, mountPath: /volume }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - name: volume
          persistentVolumeClaim: { claimName: jcxr } # With ReadWriteMany.
        - name: shared-memory # For NCCL.
          emptyDir: { medium: Memory }
