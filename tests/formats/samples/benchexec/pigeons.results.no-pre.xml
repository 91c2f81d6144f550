<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE result
  PUBLIC '+//IDN sosy-lab.org//DTD BenchExec result 3.12//EN'
  'https://www.sosy-lab.org/benchexec/result-3.12.dtd'>
<result benchmarkname="pigeons" date="2026-12-25 19:59:41 UTC" tool="minisat" version="" toolmodule="tools.sattool" generator="BenchExec 3.35" memlimit="500000000B" timelimit="2s" options="-no-pre" name="no-pre">
  <columns>
    <column title="status"/>
    <column title="cputime"/>
    <column title="walltime"/>
  </columns>
  <systeminfo hostname="node">
    <os name="Linux"/>
    <cpu model="x86_64" cores="2" frequency="2596122000Hz"/>
    <ram size="25273532416B"/>
    <environment/>
  </systeminfo>
  <run name="../cnf/php12.cnf" files="[../cnf/php12.cnf]">
    <column title="cputime" value="3.004640858s"/>
    <column title="memory" value="3125248B"/>
    <column title="status" value="TIMEOUT"/>
    <column title="walltime" value="3.010343746999979s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="error" hidden="true"/>
    <column title="cputime-cpu1" value="3.004640858s" hidden="true"/>
    <column title="exitsignal" value="9" hidden="true"/>
    <column title="terminationreason" value="cputime" hidden="true"/>
  </run>
  <run name="../cnf/php3.cnf" files="[../cnf/php3.cnf]">
    <column title="cputime" value="0.003638136s"/>
    <column title="memory" value="507904B"/>
    <column title="status" value="false"/>
    <column title="walltime" value="0.006645917000014379s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu1" value="0.003638136s" hidden="true"/>
    <column title="returnvalue" value="20" hidden="true"/>
  </run>
  <run name="../cnf/php6.cnf" files="[../cnf/php6.cnf]">
    <column title="cputime" value="0.010151491s"/>
    <column title="memory" value="520192B"/>
    <column title="status" value="false"/>
    <column title="walltime" value="0.011927615000104197s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu1" value="0.010151491s" hidden="true"/>
    <column title="returnvalue" value="20" hidden="true"/>
  </run>
  <run name="../cnf/easy1.cnf" files="[../cnf/easy1.cnf]">
    <column title="cputime" value="0.004974089s"/>
    <column title="memory" value="503808B"/>
    <column title="status" value="true"/>
    <column title="walltime" value="0.009223501999940709s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu1" value="0.004974089s" hidden="true"/>
    <column title="returnvalue" value="10" hidden="true"/>
  </run>
  <run name="../cnf/broken2.cnf" files="[../cnf/broken2.cnf]">
    <column title="cputime" value="0.005645561s"/>
    <column title="memory" value="512000B"/>
    <column title="status" value="ERROR (3)"/>
    <column title="walltime" value="0.009862245000022085s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="error" hidden="true"/>
    <column title="cputime-cpu1" value="0.005645561s" hidden="true"/>
    <column title="returnvalue" value="3" hidden="true"/>
  </run>
  <column title="cputime" value="3.0366359999999997s"/>
  <column title="walltime" value="3.7565239069999734s"/>
</result>
