# A CustomJobSpec for `gcloud ai custom-jobs create --config`. Fill in the variables with envsubst: see docs/cloud.md.
workerPoolSpecs:
  - machineSpec:
      machineType: ct5lp-hightpu-8t
      tpuTopology: 2x4
    replicaCount: 1
    diskSpec:
      bootDiskType: pd-ssd
      bootDiskSizeGb: 200
    containerSpec:
      imageUri: ${IMAGE}
      # The last names the file with your own flags, which win over the others. It may be empty.
      args: [train, --flagfile=flags/tpu.flags, ${OWN_FLAGS}]
      # Anyone who can see the job can read these, so they are the paths of files that hold the keys.
      env:
        - name: KAGGLE_API_TOKEN
          value: /gcs/${KEYS}/kaggle_token
        - name: NETRC
          value: /gcs/${KEYS}/netrc
serviceAccount: ${ACCOUNT}
# The run goes to model/ under this, its checkpoints to checkpoints/ and its TensorBoard scalars to logs/.
baseOutputDirectory:
  outputUriPrefix: gs://${BUCKET}/${JOB}
scheduling:
  restartJobOnWorkerRestart: true
  timeout: 86400s
