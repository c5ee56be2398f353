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
    # There is no status subresource, since a record's labels and its status have to change in one write.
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
          description: All that reroll remembers of one workload. Its labels say which sources that consumes.
          type: object
          properties:
            workload:
              description: The workload that owns this record, such as deployment/api.
              type: string
            spec:
              description: What people have asked for. A request is open until status.handled has its time.
              type: object
              properties:
                freeze:
                  description: Keep its rolls waiting, or with frozen false end that. It stands until the next replaces it.
                  type: object
                  required: [frozen, at]
                  properties:
                    frozen: &flag { type: boolean }
                    until: &time { type: string, format: date-time }
                    reason: &text { type: string }
                    by: *text
                    at: *time
                approval:
                  description: Let the waiting roll go ahead, if status.change.gate.content is still this content.
                  type: object
                  required: [content, at]
                  properties:
                    content: *text
                    by: *text
                    at: *time
                resume:
                  description: Forget that its roll for these sources has failed.
                  type: object
                  required: [sources, at]
                  properties:
                    sources: &texts { type: array, items: { type: string } }
                    at: *time
                vouch:
                  description: Forget that nodes may have old copies of these sources.
                  type: object
                  required: [sources, at]
                  properties: { sources: *texts, at: *time }
                undo:
                  description: Go back to the last good values of these sources.
                  type: object
                  required: [sources, at]
                  properties: { sources: *texts, by: *text, at: *time }
                sync:
                  description: Look at the workload now or, with force, roll it.
                  type: object
                  required: [force, at]
                  properties:
                    force: *flag
                    at: *time
            status:
              description: Only reroll writes this. Durations are in milliseconds.
              type: object
              properties:
                format: &count { type: integer }
                state:
                  description: As `reroll status` shows it, such as fresh, pending or rolling.
                  type: string
                reason: *text
                detail: *text
                since:
                  description: Since when the state and the reason have been as they are.
                  type: string
                  format: date-time
                conditions:
                  description: Ready is True while the workload is fresh. Stalled is there while it needs a person.
                  type: array
                  items:
                    type: object
                    properties:
                      type: *text
                      status: *text
                      reason: *text
                      message: *text
                      lastTransitionTime: *time
                due:
                  description: When reroll looks at the workload again, if no event comes first.
                  type: string
                  format: date-time
                trace: *text
                workloadVersion:
                  description: The workload's resource version when the record was written.
                  type: string
                sourceVersions:
                  description: The same for each source.
                  type: object
                  additionalProperties: *text
                template:
                  description: A fingerprint of the pod template.
                  type: string
                via:
                  description: The Argo Rollout that runs the workload's template.
                  type: string
                podCount:
                  description: For the owner of pods that an operator makes, how many it should have.
                  type: integer
                brakes: &brakes
                  description: Settings that keep rolls back. One that has vanished by accident is kept.
                  type: array
                  items:
                    type: object
                    properties:
                      key: *text
                      value: *text
                      kept: { type: object, properties: { at: *time, found: *text } }
                reload:
                  description: For a workload that asks for reloads, why it cannot have them.
                  type: object
                  properties: { checked: *text, problem: *text }
                dependencies:
                  description: What the pods have of each source, as digests under reroll's secret key.
                  type: array
                  items:
                    type: object
                    properties:
                      source: *text
                      basis: *text
                      digest: *text
                      keyCount: *count
                      ignored: *flag
                      pinned: *flag
                      selection: *texts
                      keys: { type: object, additionalProperties: *text }
                      wellFormed: { type: object, additionalProperties: *text }
                      brakes: *brakes
                      timeline:
                        description: The contents that it has had, as far back as a pod may still have one.
                        type: object
                        properties:
                          digest: *text
                          since: *time
                          origin: *text
                          reloadedAt: *time
                          checkedUntil: *time
                          wasImmutable: *flag
                          seenAt: *time
                          version: *text
                          keyCount: *count
                          writtenAt: *time
                          whole: *text
                          absent: *flag
                          immutable: *flag
                          past:
                            type: array
                            items:
                              type: object
                              properties:
                                until: *time
                                digest: *text
                                unseen: *flag
                                step: *text
                                undated: *text
                                missed: *flag
                                unlikely: *flag
                                after: *count
                                absent: *flag
                                suspects: *texts
                      absence:
                        description: Only in a record that version 0.1 wrote.
                        type: object
                        properties: { since: *time, template: *text }
                      owed:
                        description: The change that the pods are still to get.
                        type: object
                        properties:
                          {
                            digest: *text,
                            keys: *text,
                            actor: *text,
                            manager: *text,
                            trace: *text,
                            added: *texts,
                            unchangedSince: *time,
                            disputed: { type: boolean },
                          }
                change:
                  description: A roll that waits, and what for.
                  type: object
                  properties:
                    phase: *text
                    missing: *text
                    values: { type: object, additionalProperties: *texts }
                    pending:
                      type: object
                      properties:
                        since: *time
                        causes: *texts
                        settlingSince: *time
                        settle: &duration { type: number }
                        template: *text
                    gate:
                      type: object
                      properties:
                        reason: *text
                        "on": *text
                        content: *text
                        until: *time
                        other: *text
                        cluster: *text
                        missed: *count
                        turn:
                          type: object
                          properties:
                            queues: *texts
                            queue: *text
                            waves: *text
                            cap: *text
                            wave: *text
                            risk: *count
                            unjudged: *flag
                rollout:
                  description: The roll that is being followed.
                  type: object
                  properties:
                    phase: *text
                    by: *text
                    at: *time
                    template: *text
                    causes: *texts
                    skipped: *texts
                    forcedAt: *time
                    passesFreeze: *flag
                    restarted: *flag
                health:
                  description: How the pods of that roll do, and how they did before it.
                  type: object
                  properties:
                    phase: *text
                    time: *time
                    soak: *duration
                    before:
                      type: object
                      properties:
                        down: *count
                        broken: *count
                        crashing: *count
                        failed: *flag
                        restarts: *count
                        checked: { type: object, properties: { at: *time, pods: *texts } }
                    failure:
                      type: object
                      properties:
                        {
                          kind: *text,
                          count: *count,
                          total: *count,
                          exitCode: *count,
                          excused: *flag,
                          detail: *text,
                        }
                    obstacle: *text
                    frozen: *text
                    checks:
                      type: object
                      properties:
                        open: *text
                        unanswered: *flag
                        blind: *text
                        suspects:
                          type: array
                          items: { type: object, properties: { name: *text, since: *time, scrapes: *count } }
                slot:
                  description: That roll's place in its waves and under any cap.
                  type: object
                  properties:
                    { phase: *text, at: *time, causes: *texts, idle: *flag, repeats: *count, wave: *text }
                brought:
                  description: By source, the changed keys that the last roll or release brought, each with a digest.
                  type: object
                  additionalProperties:
                    type: object
                    properties: { values: *texts, at: *time, soaked: *flag }
                kept: *texts
                passed: *texts
                pinnedSince: *time
                nodeCopies:
                  description: The immutable sources, and the replaced ones of which nodes may keep an old copy.
                  type: object
                  properties:
                    immutable: *texts
                    cached: &copies
                      type: object
                      properties: { causes: *texts, nodes: *texts }
                    unproven: *copies
                proof:
                  description: The pods that lack the present content or may, while no roll is owed or under way.
                  type: object
                  properties:
                    has: *text
                    since: *time
                    causes: *texts
                    count: *count
                    total: *count
                    leaving: *flag
                    sent: *flag
                    refreshedBy: *time
                    starting: *flag
                    former: *texts
                lastRollAt: *time
                recentRolls: { type: array, items: *time }
                strikes: *count
                rolls:
                  description: The last ten rolls, latest first.
                  type: array
                  items:
                    type: object
                    properties:
                      at: *time
                      reason: *text
                      reload: *flag
                      outcome: *text
                      changedAt: *time
                      unchangedSince: *time
                      unchangedUntil: *time
                      approvedBy: *text
                      changes: &changes
                        type: array
                        items:
                          type: object
                          properties:
                            {
                              source: *text,
                              keys: *text,
                              actor: *text,
                              manager: *text,
                              trace: *text,
                              disputed: { type: boolean },
                            }
                handled:
                  description: For each request in the spec that reroll has dealt with, its time.
                  type: object
                  properties:
                    { freeze: *time, approval: *time, resume: *time, vouch: *time, undo: *time, sync: *time }
                outbox:
                  description: The notifications that have yet to be delivered, oldest first.
                  type: object
                  properties:
                    attempts: *count
                    notBefore: *time
                    messages:
                      type: array
                      items:
                        type: object
                        properties:
                          kind: *text
                          at: *time
                          reason: *text
                          did: *text
                          sources: *texts
                          detail: *text
                          changes: *changes
                          actor: *text
                          trace: *text
                          change: *text
                          workload:
                            type: object
                            properties:
                              { apiVersion: *text, kind: *text, namespace: *text, name: *text, uid: *text }
                          signature: *text
                templateRolledAt:
                  description: Only in a record that version 0.1 wrote.
                  type: string
                  format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sourcerecords.reroll.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: reroll.dev
  scope: Namespaced
  names: { kind: SourceRecord, plural: sourcerecords, singular: sourcerecord }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Source, type: string, jsonPath: .source }
        - { name: State, type: string, jsonPath: .status.state }
        - { name: Progress, type: string, jsonPath: .status.progress }
        - { name: Keys, type: string, jsonPath: .status.change.keys }
        - { name: Last change, type: date, jsonPath: .status.change.since }
        - { name: Halted by, type: string, jsonPath: .status.change.haltedBy }
        - { name: Frozen, type: boolean, jsonPath: .spec.freeze.frozen }
        - { name: Detail, type: string, priority: 1, jsonPath: ".status.conditions[0].message" }
      schema:
        openAPIV3Schema:
          description: How far the change of one ConfigMap or Secret has got, and who may roll next.
          type: object
          required: [source]
          properties:
            source:
              description: Such as secret/db. It can also be namespace, installation, or shared/ and a source.
              type: string
              maxLength: 400
            spec:
              description: What people have asked for.
              type: object
              properties:
                freeze:
                  description: Keep its rolls waiting, or with frozen false end that.
                  type: object
                  required: [frozen, at]
                  properties:
                    frozen: &flag { type: boolean }
                    until: &time { type: string, format: date-time }
                    reason: &text { type: string }
                    by: *text
                    at: *time
                resume:
                  description: End the halts up to this time.
                  type: object
                  required: [at]
                  properties: { by: *text, at: *time }
                vouch:
                  description: No node keeps a copy of a source that had its name before this time.
                  type: object
                  required: [at]
                  properties: { by: *text, at: *time }
                fail:
                  description: Halt these values.
                  type: object
                  required: [values, reason, at]
                  properties:
                    values: { type: array, maxItems: 200, items: *text }
                    reason: { type: string, maxLength: 1000 }
                    by: *text
                    at: *time
                promote:
                  description: Skip the remaining waves of the change with this ID.
                  type: object
                  required: [change, at]
                  properties: { change: *text, by: *text, at: *time }
            status:
              description: Only reroll writes this.
              type: object
              properties:
                format: &count { type: integer }
                state:
                  description: One of idle, rolling, waiting, halted, failed, done and withdrawn.
                  type: string
                progress:
                  description: How many consumers have the change, and how many it concerns.
                  type: string
                conditions:
                  description: Ready is True while no change is unfinished. Stalled is there while one is halted or has failed.
                  type: array
                  items:
                    type: object
                    properties:
                      { type: *text, status: *text, reason: *text, message: *text, lastTransitionTime: *time }
                due: *time
                restUntil: *time
                change: &change
                  description: One change. Each of its values is a changed key with a digest under reroll's secret key.
                  type: object
                  properties:
                    id: *text
                    since: *time
                    values: &texts { type: array, items: { type: string } }
                    keys: *text
                    actor: *text
                    trace: *text
                    manager: *text
                    state: *text
                    total: *count
                    done: *count
                    rolling: *count
                    queued: *count
                    failed: *count
                    wave: *count
                    waves: *count
                    haltedBy: *text
                    cause: *text
                    promoted: *flag
                    waitsFor: *text
                    told: *texts
                history:
                  description: The ten changes before, latest first.
                  type: array
                  items: *change
                halts:
                  description: The values that a workload has failed on.
                  type: array
                  items:
                    type: object
                    properties:
                      {
                        values: *texts,
                        at: *time,
                        workload: *text,
                        namespace: *text,
                        uid: *text,
                        cluster: *text,
                        asked: *flag,
                        cause: *text,
                        ended: *flag,
                        seenAt: *time,
                      }
                results:
                  description: For later clusters, the values that have passed and failed here, under the key that they share.
                  type: object
                  properties:
                    key: *text
                    passed: *texts
                    failed:
                      type: array
                      items:
                        type: object
                        properties:
                          { values: *texts, workload: *text, cluster: *text, asked: *flag, cause: *text }
                after:
                  description: What the cluster that comes first has said of the values that are owed here.
                  type: object
                  properties:
                    {
                      cluster: *text,
                      cleared: *texts,
                      waived: *texts,
                      why: *text,
                      trouble: *flag,
                      chain: *texts,
                    }
                tickets: &tickets
                  description: Each lets one workload roll once. Those in next are handed out as rolls pass.
                  type: array
                  items:
                    type: object
                    properties: { uid: *text, at: *time, after: *time, only: *text, pool: *text }
                next: *tickets
                lapsed: *texts
                servedLast: *text
                copiedAt:
                  description: When it last replaced an immutable source of which a node kept the copy.
                  type: string
                  format: date-time
                handled:
                  description: For each request in the spec that reroll has dealt with, its time.
                  type: object
                  properties: { freeze: *time, resume: *time, fail: *time, promote: *time }
                outbox:
                  description: The notifications that have yet to be delivered, oldest first.
                  type: object
                  properties:
                    attempts: *count
                    notBefore: *time
                    messages:
                      type: array
                      items:
                        type: object
                        properties:
                          kind: *text
                          at: *time
                          reason: *text
                          did: *text
                          sources: *texts
                          detail: *text
                          changes:
                            type: array
                            items:
                              type: object
                              properties:
                                {
                                  source: *text,
                                  keys: *text,
                                  actor: *text,
                                  manager: *text,
                                  trace: *text,
                                  disputed: { type: boolean },
                                }
                          actor: *text
                          trace: *text
                          change: *text
                          workload:
                            type: object
                            properties:
                              { apiVersion: *text, kind: *text, namespace: *text, name: *text, uid: *text }
                          signature: *text
