apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadrecords.reroll.dev
  annotations:
    # Deleting the CRD deletes every record. `reroll uninstall` removes them.
    helm.sh/resource-policy: keep
spec:
  group: reroll.dev
  scope: Namespaced
  names: { kind: WorkloadRecord, plural: workloadrecords, singular: workloadrecord }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Workload, type: string, jsonPath: .workload }
        - { name: State, type: string, jsonPath: .status.state }
        - { name: Reason, type: string, jsonPath: .status.reason }
        - { name: Since, type: date, jsonPath: .status.since }
        - { name: Last roll, type: date, jsonPath: ".status.rolls[0].at" }
        - { name: Detail, type: string, priority: 1, jsonPath: .status.detail }
      schema:
        openAPIV3Schema:
          description: What reroll knows of one workload. Only reroll writes it. Its labels are a copy of reroll's labels on the workload.
          type: object
          properties:
            workload:
              description: The workload that owns this record, such as deployment/api.
              type: string
            status:
              type: object
              properties:
                state:
                  description: As `reroll status` shows it, such as fresh, pending or rolling.
                  type: string
                reason: { type: string }
                detail: { type: string }
                since:
                  description: Since when the state and the reason have been as they are.
                  type: string
                  format: date-time
                workloadVersion:
                  description: The workload's resource version when the record was written.
                  type: string
                sourceVersions:
                  description: The same for each source.
                  type: object
                  additionalProperties: { type: string }
                template:
                  description: A fingerprint of the pod template.
                  type: string
                templateRolledAt: { type: string, format: date-time }
                dependencies:
                  description: What the pods have of each source, as digests under reroll's secret key.
                  type: array
                  items:
                    type: object
                    properties:
                      source: { type: string }
                      basis: { type: string }
                      digest: { type: string }
                      keyCount: { type: integer }
                      ignored: { type: boolean }
                      selection: { type: array, items: { type: string } }
                      keys: { type: object, additionalProperties: { type: string } }
                      absence:
                        description: When the source was first found missing, and the pod template's fingerprint then.
                        type: object
                        properties:
                          since: { type: string, format: date-time }
                          template: { type: string }
                      owed:
                        description: The change that the pods are still to get.
                        type: object
                        properties:
                          digest: { type: string }
                          keys: { type: string }
                          actor: { type: string }
                          manager: { type: string }
                          added: { type: array, items: { type: string } }
                rolls:
                  description: The last ten rolls, latest first.
                  type: array
                  items:
                    type: object
                    properties:
                      at: { type: string, format: date-time }
                      reason: { type: string }
                      reload: { type: boolean }
                      outcome: { type: string }
                      changedAt: { type: string, format: date-time }
                      approvedBy: { type: string }
                      changes:
                        type: array
                        items:
                          type: object
                          properties:
                            source: { type: string }
                            keys: { type: string }
                            actor: { type: string }
                            manager: { type: string }
                relabels:
                  description: How often in a row the workload's labels had to be put back, and when last.
                  type: object
                  properties:
                    count: { type: integer }
                    at: { type: string, format: date-time }
