# With this, the API server refuses a Job's escape from its quota, even while fairlog is down.
# Without it, fairlog suspends such a Job as soon as it sees it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairlog-schedule
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
    objectSelector:
      matchExpressions: [{key: kueue.x-k8s.io/queue-name, operator: Exists}]
  matchConditions:
    - name: not-fairlog
      expression: request.userInfo.username != 'system:serviceaccount:fairlog:fairlog-schedule'
    - name: would-run
      expression: "!object.spec.?suspend.orValue(false)"
  validations:
    - expression: oldObject != null && !oldObject.spec.?suspend.orValue(false)
      message: "only fairlog starts a Job that has a queue; give it `spec.suspend: true`"
    - expression: oldObject == null || object.spec.?parallelism.orValue(1) <= oldObject.spec.?parallelism.orValue(1)
      message: "a running Job cannot outgrow its quota; set `spec.suspend: true` in the same change, and it is queued again"
    - expression: >-
        oldObject == null ||
        object.metadata.?labels[?'kueue.x-k8s.io/queue-name'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name']
      message: "a running Job cannot change its queue; set `spec.suspend: true` in the same change"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairlog-schedule
spec:
  policyName: fairlog-schedule
  validationActions: [Deny]
