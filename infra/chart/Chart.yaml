apiVersion: v2
name: reroll
description: Restarts a workload exactly when a ConfigMap or Secret that it consumes has changed
type: application
version: 0.1.0
appVersion: 0.1.0
