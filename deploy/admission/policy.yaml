# Holds kubelets that go straight to the API server to Postern's quarantine. It needs Kubernetes
# 1.30. docs/reference/approval.md says which kubelets need --register-with-taints once it is
# applied.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-quarantine
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [nodes]
  matchConditions:
  - name: kubelets
    expression: has(request.userInfo.groups) && "system:nodes" in request.userInfo.groups
  variables:
  - name: isTainted
    expression: >-
      has(object.spec) && has(object.spec.taints) &&
      object.spec.taints.exists(t, t.key == "postern/quarantine" && t.effect == "NoSchedule")
  - name: wasTainted
    expression: >-
      oldObject != null && has(oldObject.spec) && has(oldObject.spec.taints) &&
      oldObject.spec.taints.exists(t, t.key == "postern/quarantine" && t.effect == "NoSchedule")
  validations:
  - expression: request.operation != "CREATE" || variables.isTainted
    reason: Forbidden
    message: >-
      a new Node must start in quarantine: start the kubelet with
      --register-with-taints=postern/quarantine:NoSchedule, or join it through a Postern server
      that has --admission checks
  - expression: variables.isTainted || !variables.wasTainted
    reason: Forbidden
    message: >-
      a kubelet may not lift the taint postern/quarantine: an administrator does that with
      `postern node approve NAME`
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: postern-quarantine
spec:
  policyName: postern-quarantine
  validationActions: [Deny]
