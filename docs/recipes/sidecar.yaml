# A pod with the label logging=on gets a log shipper, which starts before the team's own containers.
# It is an init container that keeps running, so it does not keep a Job from finishing.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: sidecar, namespace: kubegraft-system }
spec:
  match:
    workloads: all
    namespaces: { names: ["team-*"] }
    when: pod.metadata.?labels.?logging.orValue('') == 'on'
  pod:
    addFirst:
      spec:
        initContainers:
          - name: log-shipper
            image: example.com/log-shipper:1
            restartPolicy: Always
