# A storm on a cluster that KubeRay makes for it and then deletes. Set the image and the target, then:
#
#   kubectl create secret generic gauntlet-farm --from-literal=token="$STAGING_TOKEN"
#   kubectl apply -f deploy/rayjob.yaml
#   kubectl logs --follow job/gauntlet-farm-storm
#
# The reports outlive the cluster in the volume gauntlet-farm-reports, until the next run replaces them.
# Mount it in any pod, and fetch them with `kubectl cp`.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gauntlet-farm-reports
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gauntlet-farm-storm
spec:
  # The job fails unless this exits with 0.
  entrypoint: >-
    gauntlet-farm storm --http https://staging.example.com/mcp --bearer-env STAGING_TOKEN
    --actors 8 --rate 2000 --duration-secs 60 --threshold-p95-ms 250 --max-error-rate 1
    --json /reports/storm.json --html /reports/storm.html
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # The head is left to the coordinator.
      template:
        spec:
          securityContext: { fsGroup: 1000 } # So that the image's user can write to the volume.
          volumes:
            - name: reports
              persistentVolumeClaim: { claimName: gauntlet-farm-reports }
          containers:
            - name: head
              image: &image registry.example.com/gauntlet-farm:0.2.0
              volumeMounts:
                - { name: reports, mountPath: /reports }
              # Only the coordinator needs the secret. In runtimeEnvYAML, Ray would log it.
              env:
                - name: STAGING_TOKEN
                  valueFrom:
                    secretKeyRef: { name: gauntlet-farm, key: token }
              resources:
                requests: { cpu: "1", memory: 4Gi }
                limits: { memory: 4Gi }
    workerGroupSpecs:
      - groupName: load
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams:
          num-cpus: "2"
        template:
          spec:
            containers:
              - name: worker
                image: *image
                # No CPU limit: throttling would show up as latency.
                resources:
                  requests: { cpu: "2", memory: 2Gi }
                  limits: { memory: 2Gi }
