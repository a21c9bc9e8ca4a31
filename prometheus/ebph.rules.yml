# Alert rules for ebpH. Name this file under rule_files, and the scrape job "ebph".
#
# increase() cannot see what a counter held at its first scrape, as after a boot. So an incident
# alerts for as long as it is open, and other counters count whole while the daemon or the series
# is new.
groups:
  - name: ebph
    rules:
      - alert: EbphHighIncident
        expr: >-
          ebph_open_incidents{severity="high"} > 0
          or increase(ebph_incidents_total{severity="high"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A high-severity incident on {{ $labels.instance }}. Run ebph-admin incidents."
      - alert: EbphIncident
        expr: >-
          ebph_open_incidents{severity="medium"} > 0
          or increase(ebph_incidents_total{severity="medium"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An incident on {{ $labels.instance }}. Run ebph-admin incidents."
      - alert: EbphResponding
        expr: >-
          increase(ebph_responses_total{mode="enforce"}[5m]) > 0
          or ebph_responses_total{mode="enforce"} > 0
          and ignoring (action, mode) (time() - ebph_start_time_seconds < 300
          or ebph_start_time_seconds unless ebph_start_time_seconds offset 5m)
          or ebph_held_processes > 0
        labels: {severity: warning}
        annotations:
          summary: "ebpH is acting on a process on {{ $labels.instance }}. Run ebph-ps."
      - alert: EbphBlind
        # The last term is for a textfile that a killed or hung daemon left behind.
        expr: >-
          up{job="ebph"} == 0 or ebph_monitoring == 0
          or time() - ebph_sample_timestamp_seconds > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "ebpH is not monitoring {{ $labels.instance }}."
      - alert: EbphDegraded
        expr: ebph_problems > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "ebpH has a problem on {{ $labels.instance }}. Run ebph-admin status."
      - alert: EbphLosing
        expr: >-
          increase(ebph_losses_total{kind=~".*_(lost|refused|dropped|damaged|failed)"}[15m]) > 0
          or ebph_losses_total{kind=~".*_(lost|refused|dropped|damaged|failed)"} > 0
          and ignoring (kind) (time() - ebph_start_time_seconds < 900
          or ebph_start_time_seconds unless ebph_start_time_seconds offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "ebpH counts {{ $labels.kind }} on {{ $labels.instance }}."
      - alert: EbphMissingAccesses
        # A burst at a service's start is usual. While it goes on, a new access can go unreported.
        expr: increase(ebph_losses_total{kind=~"accesses_(missed|unplaced)"}[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "ebpH keeps counting {{ $labels.kind }} on {{ $labels.instance }}."
      - alert: EbphTableFilling
        expr: ebph_table_fill_ratio{table!="incidents"} > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "ebpH's table of {{ $labels.table }} on {{ $labels.instance }} is nearly full."
      - alert: EbphNotSaving
        expr: time() - ebph_last_save_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "ebpH has not saved its profiles on {{ $labels.instance }} for an hour."
