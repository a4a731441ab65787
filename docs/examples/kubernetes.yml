# Four pods with a torchrun each. The image needs lockstep, PyTorch and train.py.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: train
          image: your-training-image
          command: [sh, -c]
          args:
            - >-
              exec lockstep run --on-fault abort --
              torchrun --nnodes 4 --nproc-per-node 8 --node-rank "$JOB_COMPLETION_INDEX"
              --master-addr train-0.train train.py
          env:
            - name: LOCKSTEP_KEY
              valueFrom:
                secretKeyRef: {name: lockstep, key: key}
          resources:
            limits:
              nvidia.com/gpu: 8
