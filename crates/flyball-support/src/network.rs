//! A network of its own for a command, on Linux: it has loopback and nothing else.
//!
//! A listener belongs to the network in which it was made, whoever holds it. So this process can serve
//! ports in there, and those are the command's only way out.

use std::sync::LazyLock;

pub use system::Network;

/// Whether this system lets this user make such a network.
pub fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| Network::new(&[0]).is_ok());
    *IS_AVAILABLE
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::{self, File};
    use std::io::{self, IoSlice, IoSliceMut};
    use std::mem::MaybeUninit;
    use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::net::UnixStream;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};
    use std::sync::Arc;

    use rustix::net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags,
        SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
    };
    use rustix::process::{getegid, geteuid};
    use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

    const ROOM_FOR_A_SOCKET: usize = rustix::cmsg_space!(ScmRights(1));

    /// A network namespace, with the user namespace that lets an ordinary user have one.
    #[derive(Debug)]
    pub struct Network(Arc<[File; 2]>);

    impl Network {
        /// Also returns a listener on each of these ports of its loopback.
        pub fn new(ports: &[u16]) -> io::Result<(Self, Vec<TcpListener>)> {
            // A process with threads cannot enter a user namespace, so a shell does, and then waits.
            let ((own, other), count) = (UnixStream::pair()?, ports.len());
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", "echo; read -r _"]).env_clear().stderr(Stdio::null());
            shell
                .stdin(OwnedFd::from(other.try_clone()?))
                .stdout(OwnedFd::from(other.try_clone()?));
            let ports = ports.to_vec();
            let prepare = move || {
                // SAFETY: only `FILES` makes this unsafe, as other threads would lose their descriptors.
                #[expect(unsafe_code)]
                unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNET) }?;
                raise_loopback()?;
                ports.iter().try_for_each(|port| send_listener(&other, *port))
            };
            // SAFETY: `prepare` only makes system calls. It neither allocates nor locks, as a fork demands.
            #[expect(unsafe_code)]
            let mut child = unsafe { shell.pre_exec(prepare) }.spawn()?;
            drop(shell);
            let made = (0..count).map(|_| receive_listener(&own)).collect::<io::Result<_>>();
            let made = made.and_then(|listeners| {
                // The shell's first line says that it is running, and so that its files in /proc are ours.
                io::Read::read_exact(&mut &own, &mut [0])?;
                Ok((Self::of_process(child.id())?, listeners))
            });
            child.kill().and_then(|()| child.wait()).and(made)
        }

        /// The user and the group are the same inside as outside, and no others exist there.
        fn of_process(id: u32) -> io::Result<Self> {
            let path = |file| format!("/proc/{id}/{file}");
            let same = |id| format!("{id} {id} 1");
            fs::write(path("setgroups"), "deny")?;
            fs::write(path("uid_map"), same(geteuid().as_raw()))?;
            fs::write(path("gid_map"), same(getegid().as_raw()))?;
            Ok(Self(Arc::new([File::open(path("ns/user"))?, File::open(path("ns/net"))?])))
        }

        /// Has a command start in this network.
        pub fn enter_on_spawn(&self, command: &mut Command) {
            let namespaces = self.0.clone();
            let enter = move || {
                Ok(namespaces
                    .iter()
                    .try_for_each(|it| move_into_link_name_space(it.as_fd(), None))?)
            };
            // SAFETY: `enter` only makes system calls.
            #[expect(unsafe_code)]
            unsafe {
                command.pre_exec(enter)
            };
        }
    }

    /// Sends the kernel a netlink message: an `nlmsghdr` of 16 bytes, and then an `ifinfomsg`.
    fn raise_loopback() -> io::Result<()> {
        const RTM_NEWLINK: u16 = 16;
        const NLM_F_REQUEST: u16 = 1;
        const LOOPBACK_INDEX: u32 = 1;
        const IFF_UP: u32 = 1;
        let mut message = [0; 32];
        let (length, index, flags, changed_flags) = (0, 20, 24, 28);
        for (at, value) in
            [(length, 32), (index, LOOPBACK_INDEX), (flags, IFF_UP), (changed_flags, IFF_UP)]
        {
            message[at..at + 4].copy_from_slice(&value.to_ne_bytes());
        }
        message[4..6].copy_from_slice(&RTM_NEWLINK.to_ne_bytes());
        message[6..8].copy_from_slice(&NLM_F_REQUEST.to_ne_bytes());
        let kernel =
            net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        // If the kernel declines, no port of loopback can be bound, and that is the error.
        Ok(net::send(&kernel, &message, SendFlags::empty()).map(drop)?)
    }

    fn send_listener(channel: &UnixStream, port: u16) -> io::Result<()> {
        let socket =
            net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))?;
        net::listen(&socket, 1024)?;
        let (sockets, mut room) = ([socket.as_fd()], [MaybeUninit::uninit(); ROOM_FOR_A_SOCKET]);
        let mut attached = SendAncillaryBuffer::new(&mut room);
        attached.push(SendAncillaryMessage::ScmRights(&sockets));
        Ok(net::sendmsg(channel, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())
            .map(drop)?)
    }

    fn receive_listener(channel: &UnixStream) -> io::Result<TcpListener> {
        let mut room = [MaybeUninit::uninit(); ROOM_FOR_A_SOCKET];
        let mut attached = RecvAncillaryBuffer::new(&mut room);
        net::recvmsg(
            channel,
            &mut [IoSliceMut::new(&mut [0])],
            &mut attached,
            RecvFlags::CMSG_CLOEXEC,
        )?;
        let socket = match attached.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(mut sockets)) => sockets.next(),
            _ => None,
        };
        socket.map(TcpListener::from).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::net::TcpListener;

    /// Only Linux has network namespaces, so none of these exists.
    #[derive(Debug)]
    pub struct Network(std::convert::Infallible);

    impl Network {
        /// Always fails.
        pub fn new(_: &[u16]) -> io::Result<(Self, Vec<TcpListener>)> {
            Err(io::ErrorKind::Unsupported.into())
        }

        /// Cannot be called.
        pub fn enter_on_spawn(&self, _: &mut std::process::Command) {
            match self.0 {}
        }
    }
}
