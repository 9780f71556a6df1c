# Pods get the settings that the Pod Security Standard "restricted" asks for, wherever their team has not chosen.
# An image that runs as root does not start with these, so a namespace opts in with the label restricted=true.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: restricted-defaults, namespace: kubegraft-system }
spec:
  match:
    workloads: all
    namespaces: { selector: { matchLabels: { restricted: "true" } } }
    # Kubernetes refuses these settings in a Windows pod.
    when: pod.spec.?os.?name.orValue('linux') != 'windows'
  except:
    - namespaces: { names: [payments] }
      names: [legacy-api]
      until: 2030-03-01
      reason: Needs root until the next vendor release
  pod:
    defaults:
      spec:
        securityContext:
          runAsNonRoot: true
          seccompProfile: { type: RuntimeDefault }
    each:
      - in: [spec.containers, spec.initContainers]
        # Kubernetes refuses a container that may not escalate if it is privileged, or has CAP_SYS_ADMIN.
        when: >-
          !item.?securityContext.?privileged.orValue(false) &&
          !item.?securityContext.?capabilities.?add.orValue([]).exists(name, name in ['CAP_SYS_ADMIN', 'SYS_ADMIN'])
        defaults:
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
