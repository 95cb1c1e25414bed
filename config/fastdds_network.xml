<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with room for whole frames in shared memory, and UDP for other machines. Under a
     localhost-only setting use fastdds_one_machine.xml: this UDP transport ignores that setting. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_frames</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
      <!-- A full radio link then loses a packet, and does not hold up the sender. -->
      <non_blocking_send>true</non_blocking_send>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="network" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_frames</transport_id>
        <transport_id>network</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
