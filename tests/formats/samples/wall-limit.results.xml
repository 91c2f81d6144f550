<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE result
  PUBLIC '+//IDN sosy-lab.org//DTD BenchExec result 3.12//EN'
  'https://www.sosy-lab.org/benchexec/result-3.12.dtd'>
<result benchmarkname="pigeons" date="2026-12-25 19:40:02 UTC" tool="minisat" version="" toolmodule="tools.sattool" generator="BenchExec 3.35" options="" name="default">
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
    <column title="cputime" value="3.002407493s"/>
    <column title="memory" value="2334720B"/>
    <column title="status" value="TIMEOUT"/>
    <column title="walltime" value="3.010874193999939s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="error" hidden="true"/>
    <column title="cputime-cpu1" value="3.002407493s" hidden="true"/>
    <column title="exitsignal" value="9" hidden="true"/>
    <column title="terminationreason" value="walltime" hidden="true"/>
  </run>
  <run name="../cnf/php3.cnf" files="[../cnf/php3.cnf]">
    <column title="cputime" value="0.007508529s"/>
    <column title="memory" value="516096B"/>
    <column title="status" value="false"/>
    <column title="walltime" value="0.01023368300002403s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu1" value="0.007508529s" hidden="true"/>
    <column title="returnvalue" value="20" hidden="true"/>
  </run>
  <run name="../cnf/php6.cnf" files="[../cnf/php6.cnf]">
    <column title="cputime" value="0.010816463s"/>
    <column title="memory" value="520192B"/>
    <column title="status" value="false"/>
    <column title="walltime" value="0.01494386400008807s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu1" value="0.010816463s" hidden="true"/>
    <column title="returnvalue" value="20" hidden="true"/>
  </run>
  <run name="../cnf/easy1.cnf" files="[../cnf/easy1.cnf]">
    <column title="cputime" value="0.007212318s"/>
    <column title="memory" value="524288B"/>
    <column title="status" value="true"/>
    <column title="walltime" value="0.00960899699998663s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="missing" hidden="true"/>
    <column title="cputime-cpu1" value="0.007212318s" hidden="true"/>
    <column title="returnvalue" value="10" hidden="true"/>
  </run>
  <run name="../cnf/broken2.cnf" files="[../cnf/broken2.cnf]">
    <column title="cputime" value="0.006857308s"/>
    <column title="memory" value="524288B"/>
    <column title="status" value="ERROR (3)"/>
    <column title="walltime" value="0.00927544899991517s"/>
    <column title="blkio-read" value="0B" hidden="true"/>
    <column title="blkio-write" value="0B" hidden="true"/>
    <column title="category" value="error" hidden="true"/>
    <column title="cputime-cpu1" value="0.006857308s" hidden="true"/>
    <column title="returnvalue" value="3" hidden="true"/>
  </run>
  <column title="cputime" value="3.0405149999999996s"/>
  <column title="walltime" value="3.61734891399999s"/>
</result>
