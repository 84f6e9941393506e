# A HyperparameterTuningJob for `gcloud ai hp-tuning-jobs create --config`. Fill it in as vertex-job.yaml.
studySpec:
  metrics:
    - metricId: val_loss
      goal: MINIMIZE
  # Each is passed as a flag after `args`, so it wins over the flagfile.
  parameters:
    - parameterId: learning_rate
      doubleValueSpec:
        minValue: 0.00005
        maxValue: 0.001
      scaleType: UNIT_LOG_SCALE
    - parameterId: lora_rank
      discreteValueSpec:
        values: [8, 16, 32, 64]
      scaleType: UNIT_LOG_SCALE
  measurementSelectionType: BEST_MEASUREMENT
trialJobSpec:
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
        args: [train, --flagfile=flags/tpu.flags, --steps=300, --sample_pairs=0, ${OWN_FLAGS}]
        env:
          - name: KAGGLE_API_TOKEN
            value: /gcs/${KEYS}/kaggle_token
          - name: NETRC
            value: /gcs/${KEYS}/netrc
  serviceAccount: ${ACCOUNT}
  # Each trial has a folder of its own under this, named by its number.
  baseOutputDirectory:
    outputUriPrefix: gs://${BUCKET}/${JOB}
  scheduling:
    restartJobOnWorkerRestart: true
    timeout: 14400s
